"""What the agent's parts hand each other in a step.

Keypoints are in percent of the frame's height. Poses are standardised. A run that does not
label its demos has no keypoints, and its waypoints have no columns.
"""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.lazy_rows import takes_lazy_rows

JITTER = 2.0  # Set by hand: a keypoint that goes further than this has moved.


def is_visible(confidence: Array) -> Array:
    return confidence > 0.5


def goes_furthest(ways: Array) -> Array:
    """Which keypoints lie on the object that moves most, given how far each one goes."""
    return ways > max(JITTER, ways.max(initial=0) / 2)


def together(starts: Array) -> Array:
    """`[keypoints, keypoints]`: which lie on one object, from their `[starts, keypoints, 2]`."""
    moves = starts - np.median(starts, axis=0)
    apart = np.median(np.linalg.norm(moves[:, :, None] - moves[:, None], axis=3), axis=0)
    return apart <= np.median(np.linalg.norm(moves, axis=2), axis=0)[:, None] / 2


@dataclass(frozen=True)
class Maps:
    """The frozen encoder's output for one frame, as `[height, width, channels]`."""

    coarse: Array  # a middle stage; one cell if it is pooled
    fine: Array  # the first layer

    @property
    def spatial(self) -> tuple[Array, Array]:
        """The fine map and the coarse one. A pooled output shows no place, so has no channels."""
        return self.fine, self.coarse[..., : 0 if self.coarse.shape[:2] == (1, 1) else None]


@dataclass(frozen=True)
class Correction:
    """What turns an episode's frames into the view that the run was trained on."""

    matrix: Array | None = None  # [3, 3] a homography, if the camera has been bumped
    gain: Array | None = None  # [3] for each colour, if the light has changed


@dataclass(frozen=True)
class Observation:
    frame: Array  # with its correction applied
    features: Array  # [dim]
    pose: Array  # [pose]
    keypoints: Array  # [keypoints, 2]
    confidence: Array  # [keypoints] the probability that each is in view
    correction: Correction = field(default_factory=Correction)
    fault: str = ""  # what is wrong with the picture, if it is unlike those of training
    unseen: Array | float = 0.0  # [pose] how far the robot has moved since the picture changed
    instruction: str = ""
    memory: dict[str, Any] = field(default_factory=dict)  # in which a user's parts keep their state

    @property
    def visible(self) -> Array:
        return is_visible(self.confidence)


class Moment(NamedTuple):
    """What the simulator shows of one step."""

    frame: Array
    proprio: Array
    task: int
    previous: Observation | None = None  # of the same episode
    instruction: str = ""  # the env's own for this episode, if it gives one


@dataclass(frozen=True)
class Situation:
    """What a planner is told."""

    frame: Array
    first_frame: Array  # of the episode
    pose: Array
    velocity: Array  # [pose] the change in the last agent step
    keypoints: Array
    visible: Array  # [keypoints]
    # Of the last plan, which an episode's start lacks:
    expected: Array | None = None  # where it had the keypoints
    progress: float | None = None
    instruction: str = field(default="", kw_only=True)  # the env's own for this episode, if any
    memory: dict[str, Any] = field(default_factory=dict, kw_only=True)  # the observations'


@dataclass(frozen=True)
class Waypoints:
    """A plan's states, one for each agent step."""

    poses: Array  # [time, pose]; a gripper's value is a command, which closes above 0.5
    keypoints: Array  # [time, keypoints, 2]
    tolerance: Array  # [time, keypoints] how far from those the demos' own keypoints stray
    progress: Array  # [time] from 0 at the task's start to 1 at its end
    expires: int = 0  # the waypoint at which they run out; 0 if they lead to the task's end
    intended: Array | None = None  # of a later plan: where the first had the keypoints by then

    def after(self, first: "Waypoints") -> "Waypoints":
        """A new plan begins wherever the objects lie, and that must not pass for progress."""
        if first.expires:
            return self
        rows = np.searchsorted(first.progress, self.progress).clip(max=len(first.progress) - 1)
        return replace(self, intended=first.keypoints[rows])

    @classmethod
    def empty(cls, count: int) -> "Waypoints":
        """For a plan that is only its keyframes."""
        none = np.zeros((count, 0))
        return cls(none, np.zeros((count, 0, 2)), none, np.linspace(0, 1, count))


@takes_lazy_rows("frames", "features")
@dataclass(frozen=True)
class Plan:
    """Keyframe 0 is the start, and the others are subgoals."""

    frames: Array  # [keyframes, height, width, 3]
    features: Array  # [keyframes, dim]
    times: Array  # [keyframes] the waypoint that each shows
    waypoints: Waypoints
    generated: bool
    refusals: tuple[str, ...] = ()  # the guard's reason for each draw that it refused

    def features_of(self, keyframe: int) -> Array:
        """Unlike `features`, it draws no other keyframe."""
        return vars(self)["features"][keyframe]

    def along(self, waypoints: Waypoints) -> "Plan":
        """Unlike `replace`, it draws none."""
        fields: dict[str, Any] = vars(self) | {"waypoints": waypoints}
        return Plan(**fields)

    @property
    def refused(self) -> bool:
        """Whether it is a demo's, in place of a generated one that the guard refused."""
        return bool(self.refusals) and not self.generated


@dataclass(frozen=True)
class Tracking:
    """Where an episode stands on its plan."""

    keypoints: Array  # a hidden one stays, or goes with its fellows or with a closed hand
    visible: Array  # [keypoints]
    waypoint: int = 0  # the last that was reached
    passed: int = 0  # subgoals
    distance: float = 0.0  # in the embedding, to what comes next
    hand: float = 0.0  # the hand's part of that, in agent steps
    progress: float = 0.0  # 0 at the task's start, 1 at its end, and less off the plan
    to_subgoal: float = 0.0  # the distance to the active one, in the reward's embedding
    waited: int = 0  # agent steps without an arrival
    strayed: int = 0  # agent steps for which the objects have been off the plan


class Event(Enum):
    KEEP = "keep"
    ADVANCE = "advance"
    STRAYED = "strayed"  # the objects have left the plan
    STALLED = "stalled"
    RAN_OUT = "ran_out"

    @property
    def needs_plan(self) -> bool:
        return self not in (Event.KEEP, Event.ADVANCE)


@dataclass(frozen=True)
class State:
    """All that the agent remembers of an episode."""

    task: int
    first_frame: Array
    first_waypoints: Waypoints
    obs: Observation
    velocity: Array  # [pose] the change in the last agent step
    motion: Array  # [keypoints, 2] likewise
    history: Array  # [frame_stack, dim] of features
    plan: Plan
    tracking: Tracking
    event: Event
    plans: int  # drawn so far
    inputs: Array = field(default_factory=lambda: np.zeros(0))  # SAC's

    @property
    def lasting_fault(self) -> str:
        """One that the picture has had since the episode began. Another may be the arm's doing, and
        does no harm to a simulated robot."""
        unchanged = self.obs.fault and np.array_equal(self.obs.frame, self.first_frame)
        return self.obs.fault if unchanged else ""

    @property
    def subgoal(self) -> int:
        """The active keyframe."""
        return min(self.tracking.passed + 1, len(self.plan.times) - 1)
