"""All that a run has learned in order to act, and the agent that is built from it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from subgoal_sac.agent import Agent, Planner
from subgoal_sac.agents.networks import FOLLOWER_FREEDOM, Actor, observation_dim
from subgoal_sac.assembly import Networks, Settings, TaskModel, assemble
from subgoal_sac.config import Config
from subgoal_sac.control.exploration import TrajectoryNoise
from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.plans import Observation
from subgoal_sac.core.records import Clips
from subgoal_sac.encoders.features import FeatureEncoder
from subgoal_sac.imitation.behaviour_cloning import BehaviourCloning, Examples
from subgoal_sac.perception.keypoints import keypoint_track
from subgoal_sac.perception.observation import ObservationEncoder
from subgoal_sac.perception.pose_reader import PoseReader
from subgoal_sac.rewards.model import RewardModel
from subgoal_sac.robots.dynamics import InverseDynamics
from subgoal_sac.robots.pose import PoseMap
from subgoal_sac.utils import timing
from subgoal_sac.utils.hardware import Hardware
from subgoal_sac.utils.tensor_files import as_arrays
from subgoal_sac.video_planner.adapter import Adapter
from subgoal_sac.video_planner.frame_planner import Draw, FramePlanner
from subgoal_sac.video_planner.generator import Generator
from subgoal_sac.video_planner.outside import load_planner
from subgoal_sac.video_planner.pixel_planner import VideoPlanner
from subgoal_sac.video_planner.video_reader import VideoReader


class Policy:
    """Each task has its own planner and reward. The actor is told no task, only subgoals."""

    def __init__(
        self,
        config: Config,
        encoder: FeatureEncoder,
        pose_map: PoseMap,
        tasks: Sequence[TaskModel],
        device: torch.device,
        dynamics: InverseDynamics | None = None,
    ) -> None:
        self.config, self.encoder, self.pose_map, self.tasks = config, encoder, pose_map, [*tasks]
        self.dynamics = dynamics
        self.readers: list[PoseReader] = []  # by task, if demos are labelled
        self.switched = False
        self.generator: Generator | None = None  # a model of frames, if plans come from one
        self.action_dim = tasks[0].bounds.shape[1] * config.chunk_len
        self.feature_dim, self.proprio_dim = tasks[0].features.shape[-1], len(pose_map.basis)
        self.subgoal_dim = config.encoder.subgoal_width(self.feature_dim)
        sizes = self.feature_dim, self.proprio_dim, self.action_dim
        self.observation_dim = observation_dim(config, *sizes)
        actor = Actor(self.observation_dim, self.action_dim, config.sac, config.has_base_policy)
        self.actor, self._device = actor.to(device), device
        self.cloned = None
        if config.base_policy == "clone":
            end_dim = self.subgoal_dim if len(tasks) > 1 else 0
            self.cloned = BehaviourCloning(self.feature_dim, end_dim, self.action_dim)
        elif dynamics:
            freedom = np.tile(FOLLOWER_FREEDOM * dynamics.action_units, config.chunk_len)
            self.actor.freedom.copy_(torch.from_numpy(freedom))
        self.rewards = [RewardModel(config, task.features) for task in tasks]

    @property
    def obs_encoder(self) -> ObservationEncoder:
        detectors = [task.detector for task in self.tasks if task.detector]
        return ObservationEncoder(self.encoder, self.pose_map, detectors)

    @property
    def settings(self) -> Settings:
        config = self.config
        return Settings(
            self.action_dim,
            self.subgoal_dim,
            config.frame_stack,
            config.chunk_len,
            config.tracker.model_dump(),
            config.diffusion.sampling_steps,
            config.diffusion.temperature,
            config.switch.guard,
            config.switch.redraws,
        )

    def agent(self, generated: bool = True) -> Agent:
        """As things now stand. It is cheap to build."""
        generated, generator = generated and self.switched, self.generator
        networks = Networks(
            self.encoder.features,
            self._run_actor if self.config.use_sac else None,
            self.cloned.act if self.cloned else None,
            [(reward.embedding.embed, reward.tracker) for reward in self.rewards],
            [partial(generator.keyframes, task.text) for task in self.tasks] if generator else [],
            generator.adapter if generator else None,
        )
        dynamics = self.dynamics if self.config.follows else None
        agent = assemble(self.tasks, dynamics, networks, self.settings, generated)
        if generated and generator and dynamics and self.config.plans_from_frames:
            return self.steered_by([partial(generator.video, task.text) for task in self.tasks])
        return agent

    def steered_by(self, draws: Sequence[Draw]) -> Agent:
        """An agent whose waypoints are read off the videos that each task's `Draw` gives."""
        agent, switch, tasks = self.agent(generated=False), self.config.switch, []
        for index, (task, parts) in enumerate(zip(self.tasks, agent.tasks, strict=True)):
            assert task.prior and self.dynamics
            read_frames = partial(self._read_frames, index)
            read = VideoReader(task.prior, self.dynamics, read_frames, self.encoder.features)
            fallback: Planner | None = parts.planner if switch.guard else None
            planner = FramePlanner(draws[index], read, fallback, switch.redraws)
            tasks.append(parts._replace(planner=planner))
        return replace(agent, tasks=tasks)

    def swap_in_planner(self, device: torch.device) -> None:
        """From now on, plans come from `planner.source`."""
        config = self.config
        planner = load_planner(config.planner, config.sample_per_seq, device)
        self.generator, self.switched = Generator(planner, config.planner.sampling_steps), True
        if not config.follows:
            self.generator = self.generator.adapted_to(self.demo_clips(), self.encoder)

    def _read_frames(self, task: int, frames: Array, first: Array) -> tuple[Array, Array, Array]:
        reader, detector = self.readers[task], self.tasks[task].detector
        assert detector
        maps = list(self.encoder.frozen.maps(frames))
        film = reader.film(frames, first, (fine for fine, _ in maps), generated=True)
        return reader.read(film), reader.uncertainty([film]), keypoint_track(detector, maps)

    @timing.stage("act")
    def observe(
        self, episode: Episode, obs: Observation, explore: bool = False, agent: Agent | None = None
    ) -> None:
        """Tracks the episode's plan, and draws a new one if need be."""
        agent = agent or self.agent(episode.may_generate)
        noise = self.trajectory_noise(episode) if explore else None
        state = agent.observe(episode.latest, obs, episode.task, episode.key, noise)
        episode.note(state, agent.goal(state))

    def trajectory_noise(self, episode: Episode) -> TrajectoryNoise | None:
        if not (self.dynamics and (prior := self.tasks[episode.task].prior)):
            return None
        uncertainty, spread = prior.uncertainty[: prior.end + 1], self.config.practice.noise
        return TrajectoryNoise(self.dynamics, uncertainty, spread, episode.practising, episode.key)

    @timing.stage("act")
    def act(self, episodes: list[Episode], explore: bool = False, residual: bool = True) -> Array:
        """A chunk for each episode: a sample, or else the mean."""
        agent, chunks = self.agent(generated=False), []
        agent = agent if residual else replace(agent, actor=None)
        for episode in episodes:
            assert episode.latest
            noise = None
            if explore:
                rng = seeds.generator(seeds.Stream.ACTION, episode.key, len(episode.actions))
                noise = rng.standard_normal((1, self.action_dim), np.float32)
            chunks.append(agent.act(episode.latest, noise))
        return np.concatenate(chunks)

    @torch.inference_mode()
    def _run_actor(self, observations: Array, noise: Array) -> Array:
        given = (torch.from_numpy(each).to(self._device) for each in (observations, noise))
        return self.actor(*given)[0].cpu().numpy()

    def fit_clone(self, shown: list[list[Examples]], rng: np.random.Generator) -> Array:
        """Clones each task's examples, and returns their actions."""
        assert self.cloned
        features = [np.concatenate([pair.features for pair in pairs]) for pairs in shown]
        ends = [
            task.features[:, -1][rng.integers(len(task.features), size=len(rows))]
            for task, rows in zip(self.tasks, features, strict=True)
        ]
        actions = np.concatenate([p.actions for pairs in shown for p in pairs], dtype=np.float32)
        examples = Examples(np.concatenate(features), actions)
        self.cloned.fit(examples, np.concatenate(ends), self.config.guide, rng)
        return actions

    def demo_clips(self) -> Clips:
        texts = [task.text for task in self.tasks for _ in task.clips]
        return Clips(np.concatenate([task.clips for task in self.tasks]), texts)

    def state(self) -> dict[str, Any]:
        planner = self.generator and self.generator.planner
        adapter = self.generator and self.generator.adapter
        return {
            "encoder": self.encoder.state(),
            "pose_map": self.pose_map._asdict(),
            "tasks": [task.state() for task in self.tasks],
            "dynamics": self.dynamics and self.dynamics._asdict(),
            "readers": [reader.state() for reader in self.readers],
            "actor": self.actor.state_dict(),
            "clone": self.cloned and self.cloned.state_dict(),
            "embeddings": [reward.embedding.state_dict() for reward in self.rewards],
            "switched": self.switched,
            "pixel_planner": planner.state() if isinstance(planner, VideoPlanner) else None,
            "adapter": adapter and adapter._asdict(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], config: Config, hardware: Hardware) -> "Policy":
        arrays = as_arrays(state)
        encoder = FeatureEncoder.from_state(state["encoder"], config, hardware)
        tasks = [TaskModel.from_state(task) for task in arrays["tasks"]]
        dynamics = arrays["dynamics"] and InverseDynamics(**arrays["dynamics"])
        pose_map = PoseMap(**arrays["pose_map"])
        policy = cls(config, encoder, pose_map, tasks, hardware.device, dynamics)
        policy.readers = [PoseReader.from_state(reader) for reader in arrays["readers"]]
        policy.actor.load_state_dict(state["actor"])
        if policy.cloned:
            policy.cloned.load_state_dict(state["clone"])
        for reward, weights in zip(policy.rewards, state["embeddings"], strict=True):
            reward.embedding.load_state_dict(weights)
            reward.retarget()
        policy.switched, steps = state["switched"], config.planner.sampling_steps
        adapter = arrays["adapter"] and Adapter(**arrays["adapter"])
        if policy.switched and config.planner.source:
            planner = load_planner(config.planner, config.sample_per_seq, hardware.device)
            policy.generator = Generator(planner, steps, adapter)
        elif state["pixel_planner"]:
            planner = VideoPlanner.from_state(state["pixel_planner"]).to(hardware.device)
            policy.generator = Generator(planner, steps, adapter)
        elif policy.switched and config.plans_from_frames:
            raise UserError("This run has no planner of its own. Keep its planner.source.")
        return policy
