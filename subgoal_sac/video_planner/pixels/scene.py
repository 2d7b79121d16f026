"""What a planner's clips have in common, so that its U-Net learns only how each one differs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from subgoal_sac.core.arrays import Array
from subgoal_sac.utils.hardware import CPU

PIXEL_SCALE = 127.5
GAIN = 4.0  # deviations are far smaller than pixels
LEAST_SPREAD = 0.02


def as_channels(clips: Array, device: torch.device) -> Tensor:
    """uint8 `[batch, time, height, width, 3]` as `[batch, time * 3, height, width]` in [-1, 1]."""
    pixels = torch.from_numpy(clips).to(device).permute(0, 1, 4, 2, 3)
    return pixels.flatten(1, 2) / PIXEL_SCALE - 1


def changes(clips: Tensor) -> Tensor:
    """How each later frame differs from the first."""
    return (clips[:, 3:].unflatten(1, (-1, 3)) - clips[:, None, :3]).flatten(1, 2)


class Scene(NamedTuple):
    """Statistics of each pixel, as `[1, channels, height, width]`."""

    first: Tensor  # the mean first frame
    change: Tensor  # the mean change from it
    spread: Tensor  # scales the U-Net's output, which keeps still pixels free of noise

    @classmethod
    def of(cls, clips: Array, guesses: Iterable[Tensor]) -> "Scene":
        """`guesses` holds the change that is expected of each clip."""
        mean = as_channels(clips.mean(0, np.float32, keepdims=True), CPU)
        squares = torch.zeros_like(change := changes(mean))
        for clip, guess in zip(clips, guesses, strict=True):
            squares += (changes(as_channels(clip[None], CPU)) - guess).square()
        variance = squares.unflatten(1, (-1, 3)).mean(2).repeat_interleave(3, 1) / len(clips)
        parts = mean[:, :3], change, GAIN * variance.sqrt() + LEAST_SPREAD
        return cls(*(part.contiguous() for part in parts))

    def to(self, device: torch.device) -> "Scene":
        return Scene(*(part.to(device) for part in self))

    def condition(self, clips: Tensor) -> Tensor:
        """How the first frames differ from the usual one, and that one."""
        first = clips[:, :3]
        return torch.cat([GAIN * (first - self.first), self.first.expand_as(first)], dim=1)


def deviations(clips: Tensor, guess: Tensor) -> Tensor:
    return GAIN * (changes(clips) - guess)


def motion(deviation: Tensor, guess: Tensor) -> Tensor:
    """The inverse, for one clip: `[time, height, width, 3]` to add to its first frame."""
    change = PIXEL_SCALE * (guess + deviation / GAIN)
    return change[0].unflatten(0, (-1, 3)).permute(0, 2, 3, 1)


def as_guess(change: Array) -> Tensor:
    """A change `[time, height, width, 3]` in pixel values, in the form that `changes` gives."""
    return torch.from_numpy(change).permute(0, 3, 1, 2).flatten(0, 1)[None] / PIXEL_SCALE
