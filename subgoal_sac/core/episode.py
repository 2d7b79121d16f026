"""An episode as the learner sees it."""

from dataclasses import dataclass, field
from typing import Any

from subgoal_sac.core.records import Array, Plan


@dataclass
class Episode:
    key: int  # unique; seeds the episode's own random choices
    start: int
    task: int = 0
    keep_frames: bool = False
    may_generate: bool = True
    practising: bool = False  # whether it strays widely, to teach the pose estimator
    failing: bool = False  # whether most of its task's latest episodes failed
    plan: Plan | None = None
    detour: Array | None = None  # what exploration adds to the plan's path
    passed: int = 0  # subgoals
    moved_at: int = 0  # the agent step at which its subgoal last changed
    terminated: bool = False
    ends_solved: bool = False
    frames: list[Array] = field(default_factory=list)  # all, or else the first and the latest
    features: list[Array] = field(default_factory=list)
    proprio: list[Array] = field(default_factory=list)  # standardised
    actions: list[Array] = field(default_factory=list)
    sim_steps: list[int] = field(default_factory=list)
    successes: list[int] = field(default_factory=list)
    events: list[str] = field(default_factory=list)  # what befell its plan
    progress: list[float] = field(default_factory=list)  # as an external reward model sees it
    estimates: list[float] = field(default_factory=list)  # its probabilities of success

    @property
    def solved(self) -> bool:
        return any(self.successes)

    def state(self) -> dict[str, Any]:
        return {**vars(self), "plan": self.plan and dict(vars(self.plan))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Episode":
        fields: dict[str, Any] = state | {"plan": state["plan"] and Plan(**state["plan"])}
        return cls(**fields)
