"""All that it takes to act: senses, plans, the subgoal tracker and the actor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from subgoal_sac import seeds, timing
from subgoal_sac.agents.guide import Guide
from subgoal_sac.agents.networks import Actor, observation, observation_dim
from subgoal_sac.config import Config
from subgoal_sac.records import Array
from subgoal_sac.rewards.model import RewardModel
from subgoal_sac.rewards.tracker import Tracker
from subgoal_sac.training.hardware import Hardware
from subgoal_sac.training.plans import Plans, TaskDemos
from subgoal_sac.training.rollouts import Episode
from subgoal_sac.training.senses import Senses


class Policy:
    """Each task has its own reward. The actor is told no task: only its subgoals differ."""

    def __init__(
        self,
        config: Config,
        senses: Senses,
        tasks: Sequence[TaskDemos],
        action_dim: int,
        device: torch.device,
    ) -> None:
        self.config = config
        self.senses = senses
        self.plans = Plans(tasks, config)
        self.action_dim = action_dim  # of a whole chunk
        self.feature_dim = tasks[0].plans.shape[-1]
        self.hand_dim = len(senses.scale_hand.mean)
        self.observation_dim = observation_dim(config, self.feature_dim, self.hand_dim, action_dim)
        self.actor = Actor(self.observation_dim, action_dim, config.sac, config.guided).to(device)
        self._subgoal_dim = config.encoder.subgoal_width(self.feature_dim)
        self._end_dim = self._subgoal_dim if len(tasks) > 1 else 0
        self.guide = Guide(self.feature_dim + self._end_dim, action_dim) if config.guided else None
        self.rewards = [RewardModel(config, task.plans) for task in tasks]
        self._device = device

    def guide_input(self, features: Array, ends: Array) -> Array:
        """With several tasks, the guide needs the plan's last keyframe to know which is meant."""
        shape = *features.shape[:-1], self._end_dim
        return np.concatenate([features, np.broadcast_to(ends[..., : shape[-1]], shape)], axis=-1)

    def suggest(self, features: Array, ends: Array) -> Array:
        """The guide's action for each frame; without a guide, it has no columns."""
        if self.guide is None:
            return features[..., :0]
        return self.guide.suggest(self.guide_input(features, ends))

    def act(self, episodes: list[Episode], explore: bool = False) -> Array:
        """Moves each episode's subgoal on, and picks its chunk: a sample, or else the mean."""
        noise = np.zeros((len(episodes), self.action_dim), np.float32)
        if explore:
            for row, episode in zip(noise, episodes, strict=True):
                rng = seeds.generator(seeds.Stream.ACTION, episode.key, len(episode.actions))
                rng.standard_normal(dtype=np.float32, out=row)
        return self.act_with(episodes, noise)

    @timing.stage("act")
    @torch.inference_mode()
    def act_with(self, episodes: list[Episode], noise: Array) -> Array:
        stack = self.config.frame_stack
        history = np.array(
            [([e.features[0]] * stack + e.features[-stack:])[-stack:] for e in episodes]
        )
        for task in {episode.task for episode in episodes}:
            self._track([episode for episode in episodes if episode.task == task])
        plans = np.stack([self.plans.of(episode).features for episode in episodes])
        active = [min(episode.passed + 1, plans.shape[1] - 1) for episode in episodes]
        goals = plans[np.arange(len(plans)), active, : self._subgoal_dim]
        hands = np.stack([episode.hand[-1] for episode in episodes])
        parts = history, goals, hands, self.suggest(history[:, -1], plans[:, -1])
        observations = observation(*map(torch.from_numpy, parts)).to(self._device)
        actions, _ = self.actor(observations, torch.from_numpy(noise).to(self._device))
        return actions.cpu().numpy()

    def _track(self, episodes: list[Episode]) -> None:
        """Of one task."""
        latest = np.stack([episode.features[-1] for episode in episodes])
        embeddings = self.rewards[episodes[0].task].embedding.embed(latest)
        moved = self.tracker(episodes).advance(embeddings, np.array([e.passed for e in episodes]))
        patience = self.config.switch.replan_after
        for episode, count in zip(episodes, moved, strict=True):
            if episode.actions and count > episode.passed:
                episode.passed, episode.moved_at = int(count), len(episode.actions)
            if 0 < patience <= (len(episode.actions) - episode.moved_at) * self.config.stride:
                episode.moved_at = len(episode.actions)
                self.plans.renew(episode)

    def tracker(self, episodes: list[Episode]) -> Tracker:
        plans = [self.plans.of(episode) for episode in episodes]
        features, generated = np.stack([p.features for p in plans]), [p.generated for p in plans]
        return self.rewards[episodes[0].task].tracker_for(features, np.array(generated))

    def follow(self, episode: Episode) -> tuple[Array, Array, Array]:
        """Subgoals passed, the active one and the distance to it, at each frame."""
        embeddings = self.rewards[episode.task].embedding.embed(np.stack(episode.features))[None]
        tracker = self.tracker([episode])
        passed = tracker.follow(embeddings)
        return passed[0], tracker.active(passed[0]), tracker.distance(embeddings, passed)[0]

    def share_passed(self, episode: Episode) -> float:
        return float(self.follow(episode)[0][-1] / (self.config.sample_per_seq - 1))

    def state(self) -> dict[str, Any]:
        return {
            "senses": self.senses.state(),
            "tasks": [dict(vars(task)) for task in self.plans.tasks],
            "action_dim": self.action_dim,
            "actor": self.actor.state_dict(),
            "guide": self.guide and self.guide.state_dict(),
            "embeddings": [reward.embedding.state_dict() for reward in self.rewards],
            "generator": self.plans.generator_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], config: Config, hardware: Hardware) -> "Policy":
        senses = Senses.from_state(state["senses"], config, hardware)
        tasks = [
            TaskDemos(task["text"], *(np.asarray(task[k]) for k in ("clips", "plans", "bounds")))
            for task in state["tasks"]
        ]
        policy = cls(config, senses, tasks, state["action_dim"], hardware.device)
        policy.actor.load_state_dict(state["actor"])
        if policy.guide:
            policy.guide.load_state_dict(state["guide"])
        for reward, weights in zip(policy.rewards, state["embeddings"], strict=True):
            reward.embedding.load_state_dict(weights)
            reward.retarget()
        if state["generator"]:
            policy.plans.load_generator(state["generator"], senses, hardware.device)
        return policy
