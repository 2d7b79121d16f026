"""The small records and protocols that the sub-packages share.

Frames are upright RGB uint8 `[height, width, 3]` at every boundary.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class EnvSettings:
    name: str
    episode_length: int
    settle_steps: int
    camera: str
    image_size: int
    quality: str


@dataclass(frozen=True)
class Step:
    """All that a learner may know of the simulator after a reset or a run of actions."""

    frame: Array
    hand: Array
    sim_steps: int = 0
    successes: int = 0  # how many of those steps were successful
    success: bool = False  # whether the last one was
    terminated: bool = False
    timed_out: bool = False


@dataclass(frozen=True)
class Demo:
    frames: Array  # [time, height, width, 3]
    actions: Array  # [time - 1, action]
    hand: Array  # [time, hand]; no columns if it was not recorded


@dataclass(frozen=True)
class Plan:
    features: Array  # [keyframes, dim]; keyframe 0 is the start
    generated: bool
    frames: Array  # [keyframes, height, width, 3]


@dataclass(frozen=True)
class Outcomes:
    """What the simulator reported of whole episodes, each padded with zeros to one length."""

    length: Array  # [episodes] agent steps
    duration: Array  # [episodes, time] simulator steps taken, as a share of a full agent step
    success: Array  # [episodes, time] successful simulator steps, on the same scale


class Simulator(Protocol):
    """What each adapter offers. Actions lie in [-1, 1]."""

    action_dim: int

    def reset(self, start: int) -> None:
        """Goes to a settled initial state that depends on `start` alone."""

    def step(self, action: Array) -> tuple[bool, bool]:
        """Returns whether the task is solved, and whether the episode cannot go on."""

    def render(self) -> Array: ...

    def hand(self) -> Array:
        """The robot's own readings, with nothing about objects."""

    def expert_action(self) -> Array: ...

    def close(self) -> None: ...


def pad(rows: Array, length: int) -> Array:
    return np.pad(rows, [(0, length - len(rows))] + [(0, 0)] * (rows.ndim - 1))
