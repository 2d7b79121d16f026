"""An episode as the learner sees it."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Event, Observation, Plan, State, Tracking, Waypoints


class Step(NamedTuple):
    """What the agent made of one frame, as it was acted on."""

    goal: Array  # the subgoal's leading features
    base: Array  # the controller's context and action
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
    may_generate: bool = True
    practising: bool = False  # whether it strays widely, to teach the pose reader
    terminated: bool = False
    ends_solved: bool = False
    latest: State | None = None
    plans: list[Plan] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # one for each frame
    frames: list[Array] = field(default_factory=list)  # all, or else the first and the latest
    features: list[Array] = field(default_factory=list)
    proprio: list[Array] = field(default_factory=list)  # poses; raw readings in warm-up
    actions: list[Array] = field(default_factory=list)
    sim_steps: list[int] = field(default_factory=list)
    successes: list[int] = field(default_factory=list)
    progress: list[float] = field(default_factory=list)  # as an external reward model sees it
    estimates: list[float] = field(default_factory=list)  # its probabilities of success

    @property
    def solved(self) -> bool:
        return any(self.successes)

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

    def note(self, state: State, goal: Array) -> None:
        if len(self.plans) < state.plans:
            self.plans.append(state.plan)
        self.latest = state
        self.features.append(state.obs.features)
        self.proprio.append(state.obs.pose)
        self.steps.append(
            Step(goal, state.base, state.plans - 1, state.subgoal, state.tracking, state.event)
        )

    def state(self) -> dict[str, Any]:
        steps = [
            step._asdict() | {"tracking": asdict(step.tracking), "event": step.event.value}
            for step in self.steps
        ]
        latest = self.latest and asdict(self.latest) | {"event": self.latest.event.value}
        plans = [asdict(plan) for plan in self.plans]
        return vars(self) | {"latest": latest, "plans": plans, "steps": steps}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Episode":
        parts = dict(state)
        if latest := state["latest"]:
            latest = _tracked(latest) | {name: _plan(latest[name]) for name in ("plan", "target")}
            latest["obs"] = Observation(**latest["obs"])
            parts["latest"] = State(**latest)
        parts["steps"] = [Step(**_tracked(step)) for step in state["steps"]]
        parts["plans"] = [_plan(plan) for plan in state["plans"]]
        return cls(**parts)


def _plan(state: dict[str, Any]) -> Plan:
    parts: dict[str, Any] = state | {"waypoints": Waypoints(**state["waypoints"])}
    return Plan(**parts)


def _tracked(state: dict[str, Any]) -> dict[str, Any]:
    return state | {"tracking": Tracking(**state["tracking"]), "event": Event(state["event"])}
