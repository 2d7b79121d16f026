"""All that it takes to act: senses, plans, the subgoal tracker and the actor."""

from typing import Any

import numpy as np
import torch

from subgoal_sac import seeds, timing
from subgoal_sac.agents.networks import Actor, observation, observation_dim
from subgoal_sac.config import Config
from subgoal_sac.encoders.backbones import load_backbone
from subgoal_sac.encoders.frozen import FrozenEncoder, cheapest_precision
from subgoal_sac.encoders.projection import Projection
from subgoal_sac.errors import UserError
from subgoal_sac.records import Array, Plan
from subgoal_sac.rewards.model import RewardModel
from subgoal_sac.training.hardware import Hardware
from subgoal_sac.training.rollouts import Episode, Senses
from subgoal_sac.video_planner.planner import VideoPlanner


class Policy:
    def __init__(
        self,
        config: Config,
        senses: Senses,
        demo_clips: Array,
        demo_plans: Array,
        action_dim: int,
        device: torch.device,
    ) -> None:
        """`demo_clips` holds each demo's keyframes, and `demo_plans` their features."""
        self.config = config
        self.senses = senses
        self.demo_clips = demo_clips
        self.demo_plans = demo_plans
        self.action_dim = action_dim  # of a whole chunk
        self.feature_dim = demo_plans.shape[-1]
        self.hand_dim = len(senses.scale_hand.mean)
        self.observation_dim = observation_dim(config, self.feature_dim, self.hand_dim)
        self.actor = Actor(self.observation_dim, action_dim, config.sac).to(device)
        self.reward = RewardModel(config, demo_plans)
        self.planner: VideoPlanner | None = None
        self._device = device

    @property
    def plan_source(self) -> str:
        return "video" if self.planner else "demo"

    def plan(self, episode: Episode) -> Plan:
        """The episode's plan, drawn when it is first needed."""
        if episode.plan is None:
            rng = seeds.generator(seeds.Stream.PLAN, episode.key)
            kept = self.config.encoder.subgoal_width(self.feature_dim)
            if self.planner:
                clip = self.planner.plan(episode.frames[0], self.config.planner.sampling_steps, rng)
                features = np.concatenate([episode.features[:1], self.senses.features(clip[1:])])
                episode.plan = Plan(features[:, :kept], True, clip)
            else:
                demo = rng.integers(len(self.demo_plans))
                episode.plan = Plan(self.demo_plans[demo, :, :kept], False, self.demo_clips[demo])
        return episode.plan

    @timing.stage("act")
    @torch.inference_mode()
    def act(self, episodes: list[Episode], explore: bool = False) -> Array:
        """Moves each episode's subgoal on, and picks its chunk: a sample, or else the mean."""
        tracker, stack = self.reward.tracker, self.config.frame_stack
        history = np.array(
            [([e.features[0]] * stack + e.features[-stack:])[-stack:] for e in episodes]
        )
        passed = np.array([episode.passed for episode in episodes])
        moved = tracker.advance(self.reward.embedding.embed(history[:, -1]), passed)
        goals = []
        for episode, count in zip(episodes, moved, strict=True):
            episode.passed = int(count) if episode.actions else 0
            goals.append(self.plan(episode).features[tracker.active(np.array(episode.passed))])
        parts = history, np.stack(goals), np.stack([episode.hand[-1] for episode in episodes])
        noise = np.zeros((len(episodes), self.action_dim), np.float32)
        if explore:
            for row, episode in zip(noise, episodes, strict=True):
                rng = seeds.generator(seeds.Stream.ACTION, episode.key, len(episode.actions))
                rng.standard_normal(dtype=np.float32, out=row)
        observations = observation(*map(torch.from_numpy, parts)).to(self._device)
        actions, _ = self.actor(observations, torch.from_numpy(noise).to(self._device))
        return actions.cpu().numpy()

    def follow(self, episode: Episode) -> tuple[Array, Array]:
        """Subgoals passed, and distance to the active one, at each of the episode's frames."""
        embeddings = self.reward.embedding.embed(np.stack(episode.features))
        passed = self.reward.tracker.follow(embeddings[None])[0]
        return passed, self.reward.tracker.distance(embeddings, passed)

    def share_passed(self, episode: Episode) -> float:
        return float(self.follow(episode)[0][-1] / self.reward.tracker.subgoals)

    def state(self) -> dict[str, Any]:
        encoder = self.senses.encoder
        return {
            "encoder": encoder.backbone.name,
            "encoder_fingerprint": encoder.backbone.fingerprint,
            "precision": encoder.precision,
            "project": self.senses.project.state(),
            "scale_hand": self.senses.scale_hand.state(),
            "demo_clips": self.demo_clips,
            "demo_plans": self.demo_plans,
            "action_dim": self.action_dim,
            "actor": self.actor.state_dict(),
            "embedding": self.reward.embedding.state_dict(),
            "planner": self.planner and self.planner.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], config: Config, hardware: Hardware) -> "Policy":
        device = hardware.device
        backbone = load_backbone(
            state["encoder"], config.encoder.features, config.render.image_size
        )
        if backbone.fingerprint != state["encoder_fingerprint"]:
            raise UserError(f"{backbone.name} no longer has the weights that this run learned on.")
        clips, plans = np.asarray(state["demo_clips"]), np.asarray(state["demo_plans"])
        precision = state["precision"]
        if precision != "float32" and precision != cheapest_precision(device):
            precision = config.encoder.precision  # the run has moved to another kind of device
        encoder = FrozenEncoder(backbone, precision, np.concatenate(clips), device, hardware.cores)
        projections = (Projection.from_state(state[key]) for key in ("project", "scale_hand"))
        policy = cls(
            config, Senses(encoder, *projections), clips, plans, state["action_dim"], device
        )
        policy.actor.load_state_dict(state["actor"])
        policy.reward.embedding.load_state_dict(state["embedding"])
        policy.reward.retarget()
        if state["planner"]:
            policy.planner = VideoPlanner.from_state(state["planner"])
            policy.planner.unet.to(device)
        return policy
