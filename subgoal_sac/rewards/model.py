"""The learned reward: an embedding, the tracker over it, and the weighted terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.records import Outcomes
from subgoal_sac.rewards.embedding import Embedding
from subgoal_sac.rewards.losses import Experience
from subgoal_sac.rewards.progress import KeyframeProgress
from subgoal_sac.rewards.terms import Tracked, reward_terms, user_term


@dataclass(frozen=True)
class Labels:
    terms: dict[str, Array]  # each [episodes, time], weighted; none of weight 0
    rewards: Array  # [episodes, time]


class RewardModel:
    def __init__(self, config: Config, demo_plans: Array) -> None:
        self._config = config
        self._demo_plans = demo_plans
        self.embedding = Embedding(demo_plans.shape[-1], config.embedding)
        self._extra = {name: user_term(name) for name in config.reward.extra.split(",") if name}
        self.retarget()

    def retarget(self) -> None:
        """Call when the embedding's weights have changed."""
        targets = self.embedding.targets(self._demo_plans)
        self.progress = KeyframeProgress(targets, self._config.epsilon)

    def fit(
        self, demos: Sequence[Array], own: Experience, updates: int, rng: np.random.Generator
    ) -> float:
        loss = self.embedding.fit(demos, own, updates, rng)
        self.retarget()
        return loss

    def track(self, features: Array) -> Tracked:
        """Whole episodes `[episodes, time + 1, dim]` along the demos' keyframes."""
        embeddings = self.embedding.embed(features)
        passed = np.maximum.accumulate(self.progress.passed(embeddings), axis=1)
        distance = self.progress.distance(embeddings, passed)
        return Tracked(passed, distance, self.progress(embeddings))

    def label(
        self, tracked: Tracked, outcomes: Outcomes, seen: dict[str, Array] | None = None
    ) -> Labels:
        """`seen` holds what a user's own terms are given."""
        raw = reward_terms(tracked, self.progress.subgoals, outcomes, self._config.sac.discount)
        if self._config.reward_model.source and outcomes.predicted is not None:
            raw["progress"] = outcomes.predicted * outcomes.duration
        weights = self._config.reward.model_dump(exclude={"extra"})
        terms = {name: weight * raw[name] for name, weight in weights.items() if weight}
        if seen:
            terms |= {name: term(seen, outcomes) for name, term in self._extra.items()}
        rewards = sum(terms.values(), np.zeros_like(outcomes.duration))
        return Labels(terms, rewards.astype(np.float32))
