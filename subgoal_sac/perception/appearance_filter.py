"""Makes videos look like the live camera's frames."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from subgoal_sac.core.arrays import Array
from subgoal_sac.utils import stopping

# Set by the error of the labels on videos from Meta-World's stock renderer, in H.264.
PATCH, WIDTH = 3, 64
UPDATES, BATCH, RATE = 1500, 512, 5e-3
LEVELS = 32  # of 255, in one unit of the network's output
UNCHANGED = 20  # of 255; nearer to the usual first frame, a pixel still shows what that does
FITTED_DEMOS = 20


class Appearance(NamedTuple):
    """A filter on small patches, which holds wherever the robot goes, and what it leaves over.

    An offset for each pixel would not do alone. It would stay behind as a ghost of the robot's
    first pose, and would shade the robot as it does the scenery.
    """

    weights: list[Array]  # of each layer, with the bias as the last row
    usual: Array  # the videos' median first frame
    leftover: Array  # [height, width, 3] such as shadows that only one of the two has

    def as_live(self, frames: Array) -> Array:
        """`[..., height, width, 3]`, as the live camera would show them."""
        flat = frames.reshape(-1, *frames.shape[-3:])
        live = np.empty_like(flat)
        for index, frame in enumerate(flat):
            found = _filtered(frame, self.weights) - self.leftover * _unchanged(frame, self.usual)
            live[index] = found.round().clip(0, 255)
        return live.reshape(frames.shape)


def as_live(frames: Array, appearance: Appearance | None) -> Array:
    """Our own recordings have no `appearance`, since they already look like the live camera's."""
    return appearance.as_live(frames) if appearance else frames


def fit_appearance(recorded: Array, offset: Array) -> Appearance:
    """From the videos' first frames, and by how much those differ from the live ones."""
    recorded, rng = recorded[:FITTED_DEMOS], np.random.default_rng(0)
    usual = np.median(recorded, axis=0).astype(np.float32)
    # Where a frame shows only the usual scene, its codec's noise is to be taken off too.
    changes = np.stack([_unchanged(x, usual) * (usual - x) - offset for x in recorded])
    inputs = torch.cat([_patches(frame) for frame in recorded])
    targets = torch.tensor(changes.reshape(-1, 3) / LEVELS).float()
    sizes = (inputs.shape[1], WIDTH), (WIDTH, WIDTH), (WIDTH, 3)
    layers = [torch.tensor(rng.uniform(-1, 1, (n + 1, m)) / n**0.5).float() for n, m in sizes]
    layers[-1].zero_()
    optimiser = torch.optim.AdamW([layer.requires_grad_() for layer in layers], fused=True)
    for update in range(UPDATES):
        stopping.check()
        optimiser.param_groups[0]["lr"] = RATE * (1 - update / UPDATES)
        rows = torch.from_numpy(rng.integers(len(inputs), size=BATCH))
        optimiser.zero_grad()
        functional.smooth_l1_loss(
            _network(inputs[rows], layers), targets[rows], beta=0.3
        ).backward()
        optimiser.step()
    weights = [layer.detach().numpy() for layer in layers]
    leftover = np.mean([_filtered(x, weights) - x for x in recorded], axis=0) + offset
    return Appearance(weights, usual, leftover.astype(np.float32))


def _filtered(frame: Array, weights: list[Array]) -> Array:
    change = _network(_patches(frame), [torch.from_numpy(each) for each in weights])
    return frame + LEVELS * change.numpy().reshape(frame.shape)


def _network(values: Tensor, layers: list[Tensor]) -> Tensor:
    for index, layer in enumerate(layers):
        values = torch.addmm(layer[-1], values.relu() if index else values, layer[:-1])
    return values


def _patches(frame: Array) -> Tensor:
    planes = torch.tensor(frame).permute(2, 0, 1) / 64 - 2
    return functional.unfold(functional.pad(planes, [PATCH // 2] * 4, "replicate"), PATCH).T


def _unchanged(frame: Array, usual: Array) -> Array:
    """`[height, width, 1]` from 0 to 1."""
    change = cv2.GaussianBlur(np.abs(frame - usual), (0, 0), 0.7).max(2, keepdims=True)
    return np.exp(-np.square(change / UNCHANGED))
