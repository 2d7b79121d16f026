"""The small records that the sub-packages share.

Frames are upright RGB uint8 `[height, width, 3]` at every boundary. Each camera's view is square,
and several stand side by side.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from subgoal_sac.core.arrays import Array

HAND_CAMERA = "hand"  # ours, which travels with the gripper
DISTURBANCES = ("move_object", "cover_camera", "bump_camera")
SUCCESS_KEYS = ("success", "is_success")  # in the `info` of a Gymnasium env


@dataclass(frozen=True)
class EnvSettings:
    name: str
    episode_length: int
    settle_steps: int
    camera: str  # several have commas between them
    image_size: int
    quality: str
    goal_markers: bool
    robot: str
    initial_states: str
    task_config: str
    python: str = ""
    proprio: str = ""
    kwargs: str = "{}"
    fit: str = "crop"
    factory: Callable[[], Any] | None = None  # makes a `gym/` env, in place of its name

    def recorded(self) -> dict[str, Any]:
        """What a demo set keeps of them: all that decides its frames and actions."""
        return {k: x for k, x in vars(self).items() if k not in ("python", "proprio", "factory")}

    @property
    def cameras(self) -> list[str]:
        return self.camera.split(",")


@dataclass(frozen=True)
class EnvSpec:
    """What a simulator says of itself."""

    low: Array  # [action]
    high: Array
    text: str = ""
    cameras: Sequence[str] = ()
    has_expert: bool = False
    bddl: str = ""  # the name of a LIBERO task's file
    repeatable: bool = True  # whether two resets with one seed looked the same
    starts: int = 0  # how many different ones evaluations have, if that is limited
    lag: int = 0  # idle steps that each reset adds, since the picture is stale until then

    def from_unit(self, actions: Array) -> Array:
        return (self.high + self.low) / 2 + (self.high - self.low) / 2 * actions

    def to_unit(self, actions: Array) -> Array:
        return (2 * actions - self.high - self.low) / np.maximum(self.high - self.low, 1e-12)


@dataclass(frozen=True)
class States:
    """A recording that can be drawn again."""

    name: str
    rows: Array  # [time, 1 + qpos + qvel]
    scene: str  # the recorder's MuJoCo XML, if it was kept


@dataclass(frozen=True)
class EpisodeOptions:
    """How a worker runs an episode. The defaults show only what a learner may know."""

    state: str = "hand"  # a kind that `Simulator.state` knows
    absolute_actions: bool = False
    stop_at_success: bool = False
    rewards: bool = False  # whether to report the simulator's dense reward
    disturb: str = ""  # one of DISTURBANCES


@dataclass(frozen=True)
class StepResult:
    """What a worker reports after a reset or a run of actions."""

    frames: Sequence[Array]  # of the last few simulator steps
    states: Sequence[Array]  # of each
    successes: Sequence[bool] = ()
    rewards: Sequence[float] = ()
    terminated: bool = False
    timed_out: bool = False
    instruction: str = ""  # the episode's own, if the env gives one
    corrections: Mapping[int, Array] = field(default_factory=dict)  # a person's actions, by step

    @property
    def frame(self) -> Array:
        return self.frames[-1]

    @property
    def state(self) -> Array:
        return self.states[-1]

    @property
    def sim_steps(self) -> int:
        return len(self.successes)

    @property
    def ended(self) -> bool:
        return self.terminated or self.timed_out


class FrameEncoder(Protocol):
    def features(self, frames: Iterable[Array]) -> Array: ...


@dataclass(frozen=True)
class Demo:
    frames: Array  # [time, height, width, 3]
    actions: Array | None  # [time - 1, action], in the simulator's own units
    low_dim: Array | None = None  # [time, dim] with objects in it; only a cloned baseline may ask


@dataclass(frozen=True)
class Clips:
    frames: Array  # [clips, keyframes, height, width, 3]
    texts: list[str]


@dataclass(frozen=True)
class Outcomes:
    """What the simulator reported of whole episodes, each padded with zeros to one length."""

    length: Array  # [episodes] agent steps
    duration: Array  # [episodes, time] simulator steps taken, as a share of a full agent step
    success: Array  # [episodes, time] successful simulator steps, on the same scale
    predicted: Array | None = None  # [episodes, time] progress, if an outside model gives it
    terminated: Array | None = None  # [episodes] whether the simulator ended it, not the clock


def pad(rows: Array, length: int) -> Array:
    return np.pad(rows, [(0, length - len(rows))] + [(0, 0)] * (rows.ndim - 1))
