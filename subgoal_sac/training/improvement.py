"""How one task's planner learns from the robot's own episodes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from subgoal_sac.agents.policy import Policy
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.records import Array
from subgoal_sac.video_planner.path_model import Attempts, PathModel

ATTEMPTS = 48
LEAST_ATTEMPTS = 8
SOLVED_SCORE = 0.5  # with the default weights, progress alone earns less
SUCCESSES = 20  # their keyframes go into every checkpoint


@dataclass
class Improvement:
    demo_models: list[PathModel] = field(default_factory=list)  # by way, from the demos alone
    attempts: list[list[Any]] = field(default_factory=list)  # a way, and a row of `Attempts`
    successes: list[list[Any]] = field(default_factory=list)  # keyframes, and their way

    def add(self, episode: Episode, policy: Policy) -> None:
        plan, first = episode.plan, episode.frames[0]
        if not (plan and plan.generated and policy.config.planner.self_improve):
            return
        if episode.practising or episode.detour is None or plan.times is None:
            return
        # Kept as a difference, so that better labels of the demos still move the paths.
        improved = policy.plans.paths[episode.task].models[plan.way].path(first)
        correction = improved - self.demo_models[plan.way].path(first)
        row = [plan.way, first, correction, episode.detour, _score(episode, policy)]
        self.attempts = [*self.attempts, row][-ATTEMPTS:]
        if episode.solved and episode.keep_frames and policy.config.use_success_flag:
            clip = np.stack([episode.frames[min(t, len(episode.actions))] for t in plan.times])
            self.successes = [*self.successes, [clip, plan.way]][-SUCCESSES:]

    @property
    def failing(self) -> bool:
        scores = [row[-1] for row in self.attempts]
        return len(scores) >= LEAST_ATTEMPTS and bool(np.median(scores) < SOLVED_SCORE)

    def apply(self, task: int, policy: Policy) -> None:
        if not self.attempts:
            return
        models = list(self.demo_models)
        for way, model in enumerate(models):
            rows = [row[1:] for row in self.attempts if row[0] == way]
            if len(rows) >= LEAST_ATTEMPTS:
                models[way] = model.improved_by(Attempts(*map(np.stack, zip(*rows, strict=True))))
        policy.plans.paths[task] = replace(policy.plans.paths[task], models=models)
        if self.successes:
            policy.plans.learn_from(task, *zip(*self.successes, strict=True))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"demo_models": [model.state() for model in self.demo_models]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Improvement":
        models = [PathModel.from_state(model) for model in state["demo_models"]]
        return cls(models, state["attempts"], state["successes"])


def _score(episode: Episode, policy: Policy) -> Array:
    """From 0 to 1: the episode's success and its progress, weighted as the reward has them."""
    weights, solved = policy.config.reward, episode.solved and policy.config.use_success_flag
    earned = weights.success * solved + weights.progress * policy.best_progress(episode)
    return np.array(earned / (weights.success + weights.progress or 1))
