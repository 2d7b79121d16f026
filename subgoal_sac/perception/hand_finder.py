"""A heatmap network that finds the robot's hand in the encoder's fine map, and guesses its pose.

It learns to look at the point, among what has moved, that best explains the robot's readings.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.hardware import CPU
from subgoal_sac.core.precision import fastest_precision
from subgoal_sac.core.torch_seeds import seeded

# Set by the labels' error on the demos of the tasks that the method was tuned on.
WIDTH, HEAD, BATCH, RATE, DECAY = 32, 128, 16, 6e-3, 0.05
SHARPNESS = 3.0
WEIGHTS = {"pose": 1.0, "linear": 1.0, "place": 1.0, "on_robot": 0.1}


class Sighting(NamedTuple):
    place: Tensor  # [frames, 2] across and down from the middle, in halves of the frame's height
    heat: Tensor  # [frames, cells]
    pose: Tensor  # [frames, pose]


class HandFinder(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, channels: int, pose: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))
        self.enter = nn.Conv2d(channels, WIDTH, 2, 2)
        self.blocks = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 3, 1, n, n) for n in (1, 2))
        self.heat, self.linear = nn.Conv2d(WIDTH, 1, 1), nn.Linear(2, pose)
        self.head = nn.Sequential(nn.Linear(2 + WIDTH, HEAD), nn.SiLU(), nn.Linear(HEAD, pose))
        self.to(memory_format=torch.channels_last)

    def forward(self, maps: Tensor) -> Sighting:
        """`maps` are `[frames, height, width, channels]`. The last channel is what has moved."""
        precision = fastest_precision(CPU)
        with torch.autocast("cpu", torch.bfloat16, precision == torch.bfloat16):
            hidden = self.enter(((maps - self.centre) / self.scale).permute(0, 3, 1, 2))
            for block in self.blocks:
                hidden = hidden + block(hidden.relu())
            heat = self.heat(hidden := hidden.relu())
        weights, (rows, columns) = (SHARPNESS * heat.float().flatten(1)).softmax(1), heat.shape[2:]
        down, across = ((2 * torch.arange(n) + 1 - n) / rows for n in (rows, columns))
        cells = torch.cartesian_prod(down, across).flip(1)
        place, look = weights @ cells, (hidden.float().flatten(2) @ weights[..., None])[..., 0]
        pose = self.linear(2 * place) + self.head(torch.cat([2 * place, look], 1))
        return Sighting(place, weights, pose)

    @torch.no_grad()
    def find(self, maps: Array) -> tuple[Array, Array]:
        """The places and the poses."""
        found = [self(batch) for batch in torch.from_numpy(maps).split(64)]
        place, _, pose = (torch.cat(each).numpy() for each in zip(*found, strict=True))
        return place, pose


def new_finder(maps: list[Array], pose: int, rng: np.random.Generator) -> HandFinder:
    with seeded(rng):
        finder = HandFinder(maps[0].shape[-1], pose)
    sample = torch.from_numpy(np.stack(maps[:: len(maps) // 64 + 1])).float().flatten(0, 2)
    finder.centre.copy_(sample.mean(0))
    finder.scale.copy_(sample.std(0) + 0.05 * sample.std(0).mean() + 1e-6)
    return finder


def train_finder(
    finder: HandFinder,
    maps: list[Array],
    poses: Array,
    places: Array | None,
    updates: int,
    rng: np.random.Generator,
) -> None:
    """`places` are where the fingers are in each map, if calibration has found that.

    No signal cuts its few seconds short, since it runs in the middle of a training step.
    """
    optimiser = torch.optim.AdamW(finder.parameters(), 0, (0.9, 0.95), 1e-8, DECAY, fused=True)
    moved = functional.avg_pool2d(torch.from_numpy(np.stack([x[..., -1] for x in maps])).float(), 2)
    # The place that the robot has left has changed too, but in nearly all frames.
    robot = (moved * (1 - moved.mean(0)) ** 2).flatten(1)
    for update, rows in enumerate(rng.integers(len(maps), size=(updates, BATCH))):
        rate = RATE * min((update + 1) / 20, 1, 1.5 * (1 - update / updates))
        optimiser.param_groups[0]["lr"] = rate
        seen = finder(torch.from_numpy(np.stack([maps[row] for row in rows])))
        losses = {
            "pose": _error(seen.pose, poses[rows]),
            "linear": _error(finder.linear(2 * seen.place), poses[rows]),
            "on_robot": -((seen.heat * robot[rows]).sum(1) + 1e-3).log().mean(),
        }
        if places is not None:
            losses["place"] = _error(2 * seen.place, 2 * places[rows])
        optimiser.zero_grad()
        torch.stack([WEIGHTS[name] * loss for name, loss in losses.items()]).sum().backward()
        optimiser.step()


def _error(found: Tensor, wanted: Array) -> Tensor:
    return functional.smooth_l1_loss(found, torch.from_numpy(wanted).float(), beta=0.05)
