"""The learned reward: an embedding, the tracker over it, and the weighted terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core.records import Array, Outcomes
from subgoal_sac.rewards.embedding import Embedding
from subgoal_sac.rewards.losses import Experience
from subgoal_sac.rewards.terms import reward_terms, user_term
from subgoal_sac.rewards.tracker import Tracker


@dataclass(frozen=True)
class Labels:
    active: Array  # [episodes, time + 1] the subgoal that the policy is shown
    terms: dict[str, Array]  # each [episodes, time], weighted; none of weight 0
    rewards: Array  # [episodes, time]


class RewardModel:
    def __init__(self, config: Config, demo_plans: Array) -> None:
        self._config = config
        self._demo_plans = demo_plans
        self.embedding = Embedding(demo_plans.shape[-1], config.embedding)
        self._extra = {name: user_term(name) for name in config.reward.extra.split(",") if name}
        self.pose_scale = np.zeros(0, np.float32)  # [proprio], if plans have poses
        self.retarget()

    def retarget(self) -> None:
        """Call when the embedding's weights have changed."""
        self.tracker = Tracker(self.embedding.targets(self._demo_plans), self._config.epsilon)

    def fit(
        self, demos: Sequence[Array], own: Experience, updates: int, rng: np.random.Generator
    ) -> float:
        loss = self.embedding.fit(demos, own, updates, rng)
        self.retarget()
        return loss

    def embed(self, features: Array, proprio: Array | None = None) -> Array:
        """The learned embedding, and beside it the robot's pose if plans have poses."""
        learned = self.embedding.embed(features)
        if proprio is None or not self.pose_scale.size:
            return learned
        return np.concatenate([learned, proprio * self.pose_scale], axis=-1)

    def tracker_for(self, plans: Array, generated: Array, poses: Array) -> Tracker:
        """For episodes that follow `plans` `[episodes, keyframes, dim]`, with `Plan.poses`."""
        shape = len(plans), *self.tracker.targets.shape[1:]
        targets = np.broadcast_to(self.tracker.targets, shape)
        if self.pose_scale.size and self._config.embedding.loss == "time":
            targets = poses[..., :1]  # keyframes at corners are not evenly spaced
        if self._config.switch.reward_targets and generated.any():
            targets = np.where(generated[:, None, None], self.embedding.embed(plans), targets)
        if self.pose_scale.size:
            targets = np.concatenate([targets, poses[..., 1:] * self.pose_scale], axis=-1)
        return Tracker(targets, self._config.epsilon)

    def label(
        self,
        features: Array,
        outcomes: Outcomes,
        tracker: Tracker | None = None,
        proprio: Array | None = None,
        actions: Array | None = None,
    ) -> Labels:
        """Scores whole episodes from their features and readings, `[episodes, time + 1, dim]`."""
        tracker, embeddings = tracker or self.tracker, self.embed(features, proprio)
        passed = tracker.follow(embeddings)
        raw = reward_terms(tracker, embeddings, passed, outcomes, self._config.sac.discount)
        if self._config.reward_model.source and outcomes.predicted is not None:
            raw["progress"] = outcomes.predicted * outcomes.duration
        weights = self._config.reward.model_dump(exclude={"extra"})
        terms = {name: weight * raw[name] for name, weight in weights.items() if weight}
        if actions is not None:
            seen = {"features": features, "proprio": proprio, "actions": actions}
            terms |= {name: term(seen, outcomes) for name, term in self._extra.items()}
        rewards = sum(terms.values(), np.zeros_like(outcomes.duration))
        return Labels(tracker.active(passed), terms, rewards.astype(np.float32))
