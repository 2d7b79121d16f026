"""An episode as the learner sees it. It grows only through its own methods."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import (
    Event,
    Plan,
    State,
    Tracking,
    goes_furthest,
)
from subgoal_sac.core.records import StepResult

# Set by hand.
NEARLY_DONE = 0.85  # of a plan
LEAST_SHARE_MOVED = 0.5


class Step(NamedTuple):
    """What the agent made of one frame, as it was acted on."""

    features: Array
    pose: Array
    inputs: Array  # SAC's
    plan: int  # its index in the episode
    subgoal: int
    tracking: Tracking
    event: Event


@dataclass
class Episode:
    key: int  # unique; seeds the episode's own random choices
    start: int
    task: int = 0
    keep_frames: bool = False
    by_teacher: bool = False  # whether the teacher acts in it, and not SAC
    collecting: bool = False  # whether it explores widely, to teach the labeller
    # From the simulator:
    frames: list[Array] = field(default_factory=list)  # all, or else the first and the latest
    proprio: list[Array] = field(default_factory=list)  # in the robot's own units
    sim_steps: list[int] = field(default_factory=list)
    successes: list[int] = field(default_factory=list)
    corrections: list[int] = field(default_factory=list)  # simulator steps that a person took
    instruction: str = ""
    terminated: bool = False
    ends_solved: bool = False
    # From the agent:
    latest: State | None = None
    plans: list[Plan] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # one for each frame
    actions: list[Array] = field(default_factory=list)
    taught: list[Array] = field(default_factory=list)  # in training, the teacher's action for each
    # From an external reward model:
    progress: list[float] = field(default_factory=list)
    estimates: list[float] = field(default_factory=list)  # its probabilities of success

    def add_result(self, result: StepResult, proprio: Array, keep_frames: bool) -> None:
        if not (self.keep_frames or keep_frames):
            del self.frames[1:]
        self.frames += result.frames
        self.proprio.append(proprio)
        self.instruction = result.instruction
        if result.sim_steps:
            self.sim_steps.append(result.sim_steps)
            self.successes.append(sum(result.successes))
            self.corrections.append(len(result.corrections))
            self.ends_solved = result.successes[-1] and not self.corrected
            self.terminated = result.terminated

    def add_state(self, state: State) -> None:
        if len(self.plans) < state.plans:
            self.plans.append(state.plan)
        self.latest = state
        seen = state.obs.features, state.obs.pose, state.inputs
        self.steps.append(Step(*seen, state.plans - 1, state.subgoal, state.tracking, state.event))

    def add_action(self, action: Array) -> None:
        self.actions.append(action.copy())

    def add_prediction(self, progress: float, success: float) -> None:
        self.progress.append(progress)
        self.estimates.append(success)

    def drop_frames(self) -> None:
        self.keep_frames, self.frames = False, self.frames[:1]

    @property
    def features(self) -> list[Array]:
        return [step.features for step in self.steps]

    @property
    def corrected(self) -> bool:
        return any(self.corrections)

    @property
    def solved(self) -> bool:
        """By the policy alone. With a person's help, it never counts."""
        return any(self.successes) and not self.corrected

    def is_success(self, by_flag: bool) -> bool:
        """What tells a success to all that learns, switches or stops."""
        return self.solved if by_flag else self.seems_solved

    @property
    def steps_to_success(self) -> int:
        """In simulator steps. It is exact if the success lasted to the end of its agent step."""
        step = int(np.flatnonzero(self.successes)[0])
        return sum(self.sim_steps[: step + 1]) - self.successes[step] + 1

    @property
    def seems_solved(self) -> bool:
        """Whether the tracker has seen a plan's end reached. It needs no success flag.

        An env that ends its episodes itself may do so on the way to the last subgoal, or a little
        sooner, since the last two may lie close together.
        """
        if self.corrected:
            return False
        last, plan = self.steps[-1], self.plans[-1]
        nearly_done = plan.waypoints.progress[last.tracking.waypoint] >= NEARLY_DONE
        if self.terminated and (nearly_done or last.subgoal == len(plan.times) - 1):
            return self._on_plan(len(self.steps) - 1)
        return any(
            self.plans[step.plan].waypoints.progress[step.tracking.waypoint] == 1
            and self._on_plan(time)
            for time, step in enumerate(self.steps)
        )

    def _on_plan(self, time: int) -> bool:
        """A short move fits within the tracker's tolerance, so the objects must have been seen to
        move too."""
        step = self.steps[time]
        tracking, starts = step.tracking, self.plans[0].waypoints.keypoints[0]
        planned = self.plans[step.plan].waypoints.keypoints[tracking.waypoint] - starts
        moving = goes_furthest(np.linalg.norm(planned, axis=1))
        so_far = [each.tracking for each in self.steps[: time + 1]]
        seen = [starts, *(each.keypoints for each in so_far if each.visible[moving].any())][-1]
        planned, moved = planned[moving], (seen - starts)[moving]
        far_enough = (moved * planned).sum() >= LEAST_SHARE_MOVED * np.square(planned).sum()
        return bool(tracking.distance < 1 and far_enough)

    @property
    def generated_share(self) -> float:
        return sum(plan.generated for plan in self.plans) / len(self.plans)

    @property
    def share_passed(self) -> float:
        """Of the subgoals, at the furthest that it came."""
        return max(step.tracking.passed for step in self.steps) / (len(self.plans[0].times) - 1)

    def plan_use(self) -> dict[str, float]:
        refused = sum(plan.refused for plan in self.plans) / len(self.plans)
        return {
            "generated": self.generated_share,
            "refused": refused,
            "replans": len(self.plans) - 1,
        }

    def count(self, event: Event) -> int:
        return sum(step.event is event for step in self.steps)
