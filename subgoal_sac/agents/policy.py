"""The whole policy: a plan, a base policy that follows it, and SAC's residual on top."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from subgoal_sac.agents.networks import FOLLOWER_FREEDOM, Actor, observation, observation_dim
from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.records import Array
from subgoal_sac.encoders.observation import ObservationEncoder
from subgoal_sac.imitation.behaviour_cloning import BehaviourCloning, Examples
from subgoal_sac.imitation.demo_actions import held
from subgoal_sac.imitation.follower import Follower
from subgoal_sac.imitation.inverse_dynamics import InverseDynamics
from subgoal_sac.rewards.model import RewardModel
from subgoal_sac.rewards.tracker import Tracker
from subgoal_sac.utils import timing
from subgoal_sac.utils.hardware import Hardware
from subgoal_sac.utils.tensor_files import as_arrays
from subgoal_sac.video_planner.sources import Plans, TaskDemos
from subgoal_sac.video_planner.task_paths import TaskPaths


class Policy:
    """Each task has its own reward. The actor is told no task: only its subgoals differ."""

    def __init__(
        self,
        config: Config,
        obs_encoder: ObservationEncoder,
        tasks: Sequence[TaskDemos],
        action_dim: int,
        device: torch.device,
        dynamics: InverseDynamics | None = None,
    ) -> None:
        self.config = config
        self.obs_encoder = obs_encoder
        self.plans = Plans(tasks, config)
        self.action_dim = action_dim  # of a whole chunk
        self.feature_dim = tasks[0].plans.shape[-1]
        self.proprio_dim = obs_encoder.proprio_dim
        self.observation_dim = observation_dim(
            config, self.feature_dim, self.proprio_dim, action_dim
        )
        actor = Actor(self.observation_dim, action_dim, config.sac, config.has_base_policy)
        self.actor = actor.to(device)
        self._subgoal_dim = config.encoder.subgoal_width(self.feature_dim)
        self.end_dim = self._subgoal_dim if len(tasks) > 1 else 0
        self.cloned, self.follower = None, None  # the base policy is one of them, or neither
        if config.base_policy == "clone":
            self.cloned = BehaviourCloning(self.feature_dim + self.end_dim, action_dim)
        elif dynamics:
            self.follower = Follower(dynamics, config.horizon)
            freedom = held(FOLLOWER_FREEDOM * dynamics.action_units[None], config)
            self.actor.freedom.copy_(torch.from_numpy(freedom[0]))
        self.rewards = [RewardModel(config, task.plans) for task in tasks]
        self._device = device

    def set_paths(self, task: int, paths: TaskPaths) -> None:
        assert self.follower
        self.plans.paths[task] = paths
        self.rewards[task].pose_scale = self.follower.pose_scale(
            paths.demos[paths.ways == 0].mean(0)[paths.times]
        )

    def fit_clone(self, shown: list[list[Examples]], rng: np.random.Generator) -> Array:
        """Clones each task's examples, and returns their actions."""
        assert self.cloned
        inputs = []
        for task, pairs in zip(self.plans.tasks, shown, strict=True):
            features = np.concatenate([pair.features for pair in pairs])
            ends = task.plans[:, -1][rng.integers(len(task.plans), size=len(features))]
            inputs.append(self._clone_input(features, ends))
        actions = np.concatenate([p.actions for pairs in shown for p in pairs], dtype=np.float32)
        self.cloned.fit(Examples(np.concatenate(inputs), actions), self.config.guide, rng)
        return actions

    def _clone_input(self, features: Array, ends: Array) -> Array:
        """Adds the plan's last keyframe, by which a clone of several tasks tells them apart."""
        shape = *features.shape[:-1], self.end_dim
        return np.concatenate([features, np.broadcast_to(ends[..., : shape[-1]], shape)], axis=-1)

    def base_inputs(self, episode: Episode, times: Array) -> Array:
        """What the base policy tells SAC at each of `times`, in half precision as replay has it."""
        plan = self.plans.of(episode)
        if self.cloned:
            features = np.stack([episode.features[time] for time in times])
            return self.cloned.act(self._clone_input(features, plan.features[-1]))
        if not self.follower:
            return np.zeros((len(times), 0), np.float16)
        actions = held(self.follower.actions(episode, times), self.config)
        return np.c_[self.follower.status(episode, times), actions].astype(np.float16)

    def base_actions(self, episodes: list[Episode]) -> Array:
        """The base policy's chunk for each episode's latest moment."""
        return self._latest_base_inputs(episodes)[:, -self.action_dim :].astype(np.float32)

    def _latest_base_inputs(self, episodes: list[Episode]) -> Array:
        return np.concatenate(
            [self.base_inputs(e, np.array([len(e.proprio) - 1])) for e in episodes]
        )

    def act(self, episodes: list[Episode], explore: bool = False) -> Array:
        """Moves each episode's subgoal on, and picks its chunk: a sample, or else the mean."""
        noise = np.zeros((len(episodes), self.action_dim), np.float32)
        if not explore:
            return self.act_with(episodes, noise)
        for row, episode in zip(noise, episodes, strict=True):
            rng = seeds.generator(seeds.Stream.ACTION, episode.key, len(episode.actions))
            rng.standard_normal(dtype=np.float32, out=row)
        actions = self.act_with(episodes, noise)
        if self.follower:
            spread, paths = self.config.practice.noise, self.plans.paths
            swerves = [self.follower.swerve(e, paths[e.task].novelty, spread) for e in episodes]
            actions = (actions + held(np.concatenate(swerves), self.config)).clip(-1, 1)
        return actions.astype(np.float32)

    @timing.stage("act")
    @torch.inference_mode()
    def act_with(self, episodes: list[Episode], noise: Array) -> Array:
        stack = self.config.frame_stack
        history = np.array(
            [([e.features[0]] * stack + e.features[-stack:])[-stack:] for e in episodes]
        )
        for task in {episode.task for episode in episodes}:
            self._track([episode for episode in episodes if episode.task == task])
        if not self.config.use_sac:
            return self.base_actions(episodes)
        plans = np.stack([self.plans.of(episode).features for episode in episodes])
        active = [min(episode.passed + 1, plans.shape[1] - 1) for episode in episodes]
        goals = plans[np.arange(len(plans)), active, : self._subgoal_dim]
        proprio = np.stack([episode.proprio[-1] for episode in episodes])
        parts = history, goals, proprio, self._latest_base_inputs(episodes)
        observations = observation(*map(torch.from_numpy, parts)).to(self._device)
        actions, _ = self.actor(observations, torch.from_numpy(noise).to(self._device))
        return actions.cpu().numpy()

    def _track(self, episodes: list[Episode]) -> None:
        """Moves on the subgoals of episodes that share a task."""
        latest = np.stack([episode.features[-1] for episode in episodes])
        proprio = np.stack([episode.proprio[-1] for episode in episodes])
        embeddings = self.rewards[episodes[0].task].embed(latest, proprio)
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
        poses = np.stack([plan.poses for plan in plans])
        return self.rewards[episodes[0].task].tracker_for(features, np.array(generated), poses)

    def follow(self, episode: Episode) -> tuple[Array, Array, Array]:
        """Subgoals passed, the active one and the distance to it, at each frame."""
        reward = self.rewards[episode.task]
        embeddings = reward.embed(np.stack(episode.features), np.stack(episode.proprio))[None]
        tracker = self.tracker([episode])
        passed = tracker.follow(embeddings)
        return passed[0], tracker.active(passed[0]), tracker.distance(embeddings, passed)[0]

    def best_progress(self, episode: Episode) -> float:
        """The furthest that it came along its plan, from 0 to 1."""
        passed, _, distance = self.follow(episode)
        return float(self.tracker([episode]).progress(distance, passed).max())

    def share_passed(self, episode: Episode) -> float:
        return float(self.follow(episode)[0][-1] / (self.config.sample_per_seq - 1))

    def state(self) -> dict[str, Any]:
        return {
            "senses": self.obs_encoder.state(),
            "tasks": [dict(vars(task)) for task in self.plans.tasks],
            "action_dim": self.action_dim,
            "actor": self.actor.state_dict(),
            "guide": self.cloned and self.cloned.state_dict(),
            "embeddings": [reward.embedding.state_dict() for reward in self.rewards],
            "dynamics": self.follower and self.follower.dynamics._asdict(),
            "paths": [paths.state() for paths in self.plans.paths.values()],
            "generator": self.plans.generator_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], config: Config, hardware: Hardware) -> "Policy":
        obs_encoder = ObservationEncoder.from_state(state["senses"], config, hardware)
        tasks = [
            TaskDemos(task["text"], *(np.asarray(task[k]) for k in ("clips", "plans", "bounds")))
            for task in state["tasks"]
        ]
        dynamics = state["dynamics"] and InverseDynamics(**as_arrays(state["dynamics"]))
        policy = cls(config, obs_encoder, tasks, state["action_dim"], hardware.device, dynamics)
        for task, paths in enumerate(as_arrays(state["paths"])):
            policy.set_paths(task, TaskPaths.from_state(paths))
        policy.actor.load_state_dict(state["actor"])
        if policy.cloned:
            policy.cloned.load_state_dict(state["guide"])
        for reward, weights in zip(policy.rewards, state["embeddings"], strict=True):
            reward.embedding.load_state_dict(weights)
            reward.retarget()
        if state["generator"]:
            policy.plans.load_generator(state["generator"], obs_encoder, hardware.device)
        return policy
