"""Reads the gripper's opening off a close-up of the encoder's fine map.

Kernel regression would go by the whole close-up, so an object between open fingers would pass for
shut ones. Max-pooled convolutions go by the fingers, wherever those are in it.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from subgoal_sac.core.arrays import Array

# Set by the error on Stack's and PickPlaceCan's demos.
WIDTH = 24
UPDATES, BATCH, RATE, DECAY = 600, 32, 5e-3, 0.05
LEVELS = 3  # of the opening, which are sampled equally often
PASTED = 0.5  # of the side: the largest patch of another close-up that is pasted over one


class GripperReader:
    def __init__(self, close_ups: Array, openings: Array) -> None:
        """`close_ups` are `[frames, channels, side, side]`. The same data give the same reader."""
        rng, inputs = np.random.default_rng(0), torch.tensor(close_ups).float()
        self._mean, spread = inputs.mean((0, 2, 3), True), inputs.std((0, 2, 3), keepdim=True)
        self._spread = (spread + spread.mean()) / 2 + 1e-6
        inputs, targets = (inputs - self._mean) / self._spread, torch.tensor(openings).float()
        widths = pairwise([inputs.shape[1], WIDTH, 2 * WIDTH, 2 * WIDTH])
        sizes = [*((after, before, 3, 3) for before, after in widths), (1, 2 * WIDTH)]
        self._weights = [
            torch.tensor(rng.uniform(-1, 1, size) / np.prod(size[1:]) ** 0.5).float()
            for size in sizes
        ]
        self._biases = [torch.zeros(size[0]) for size in sizes]
        parameters = [each.requires_grad_() for each in (*self._weights, *self._biases)]
        optimiser = torch.optim.AdamW(parameters, weight_decay=DECAY, fused=True)
        # If one opening were far the most common, it would learn to give only that.
        levels = np.digitize(openings, np.histogram_bin_edges(openings.astype(float), LEVELS)[1:-1])
        chances = 1 / np.bincount(levels)[levels] / len(np.unique(levels))
        for update in range(UPDATES):
            optimiser.param_groups[0]["lr"] = RATE * min(1 - update / UPDATES, (update + 1) / 20)
            rows, others = torch.from_numpy(rng.choice(len(inputs), (2, BATCH), p=chances))
            read = self._network(_augmented(inputs[rows], inputs[others], rng))
            optimiser.zero_grad()
            functional.smooth_l1_loss(read, targets[rows], beta=0.05).backward()
            optimiser.step()

    @torch.no_grad()
    def __call__(self, close_ups: Array) -> Array:
        return self._network((torch.tensor(close_ups) - self._mean) / self._spread).numpy()

    def _network(self, inputs: Tensor) -> Tensor:
        hidden = inputs.contiguous(memory_format=torch.channels_last)
        for weight, bias, stride in zip(self._weights, self._biases, (1, 2, 1), strict=False):
            hidden = functional.conv2d(hidden, weight, bias, stride, padding=1).relu()
        return functional.linear(hidden.amax((2, 3)), self._weights[-1], self._biases[-1])[:, 0]


def _augmented(close_ups: Tensor, others: Tensor, rng: np.random.Generator) -> Tensor:
    """Shifted by up to a cell, and with a patch of another pasted in."""
    side, (x, y) = close_ups.shape[-1], rng.integers(3, size=2)
    shifted = functional.pad(close_ups, [1] * 4, "replicate")[..., y : y + side, x : x + side]
    centres, sizes = side * rng.random((2, 2, len(close_ups), 1, 1))
    rows, columns = np.abs(np.arange(side) - centres) < PASTED * sizes / 2
    patch = torch.from_numpy(rows[..., None] & columns[..., None, :])
    return torch.where(patch, others.roll(rng.integers(side, size=2).tolist(), (2, 3)), shifted)
