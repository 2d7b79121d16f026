"""Learning from ended episodes: replay, the reward's refits, and SAC's updates."""

import copy
import logging
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from tqdm import trange

from subgoal_sac import seeds, timing
from subgoal_sac.agents.networks import Critics
from subgoal_sac.agents.replay import Batch, Layout, Replay
from subgoal_sac.agents.sac import Cloning, Sac
from subgoal_sac.config import Config
from subgoal_sac.errors import UserError
from subgoal_sac.records import Array
from subgoal_sac.rewards.losses import Experience
from subgoal_sac.rewards.model import Labels
from subgoal_sac.training.hardware import Hardware
from subgoal_sac.training.policy import Policy
from subgoal_sac.training.rollouts import Episode

log = logging.getLogger(__name__)

REFIT_FRAMES = 20_000
RELABEL_EPISODES = 256
BATCHES_AT_ONCE = 8
SHOWN_ONE_IN = 4  # rows of a batch


def replay_layout(config: Config, feature_dim: int, hand_dim: int, action_dim: int) -> Layout:
    episodes = config.replay_buffer_capacity // config.episode_length
    return Layout(
        episodes,
        config.horizon,
        config.sample_per_seq,
        feature_dim,
        hand_dim,
        action_dim,
        config.encoder.subgoal_width(feature_dim),
    )


def check_memory(layout: Layout, hardware: Hardware) -> None:
    needed, free = layout.bytes() / 1e9, hardware.free_memory() / 1e9
    if needed > free:
        raise UserError(
            f"A full replay needs {needed:,.1f} GB, but {hardware.device} has {free:,.1f} GB free. "
            "Lower replay_buffer_capacity."
        )


class Learner:
    def __init__(
        self, policy: Policy, demos: list[Array], shown: int, seed: int, hardware: Hardware
    ) -> None:
        """`demos` holds each demo's features. `shown` episodes with actions will follow."""
        self._config = config = policy.config
        self._policy = policy
        self._demos = demos
        self._seed = seed
        layout = replay_layout(config, policy.feature_dim, policy.hand_dim, policy.action_dim)
        check_memory(layout, hardware)
        steps = layout.episodes * layout.horizon
        log.info("Replay: %.2f GB when full (%s agent steps)", layout.bytes() / 1e9, f"{steps:,}")
        self.replay = Replay(layout, hardware.device)
        self.shown = Replay(replace(layout, episodes=shown), hardware.device)
        rows = -(-config.sac.batch_size // SHOWN_ONE_IN)
        cloning = Cloning(rows, config.demos.cloning_weight) if shown else None
        critics = Critics(policy.observation_dim, policy.action_dim, config.sac)
        self.sac = Sac(copy.deepcopy(policy.actor), critics, config.sac, hardware.device, cloning)
        self._thread = ThreadPoolExecutor(1, "learner", hardware.enter_background_thread)
        self._queued: list[Future[None]] = []

    def queue_updates(self, agent_steps: int) -> None:
        """They run in the background. All that shares their state waits, so runs still repeat."""
        self._queued.append(self._thread.submit(self._update, agent_steps))

    def wait(self) -> None:
        while self._queued:
            self._queued.pop(0).result()

    def publish(self) -> None:
        """Hands the policy the actor as it now stands."""
        self.wait()
        torch._foreach_copy_(self._policy.actor.weights(), self.sac.actor.weights())

    @timing.stage("reward")
    def add(self, episode: Episode, shown: bool = False) -> dict[str, float]:
        """Returns the episode's total of each reward term."""
        self.wait()
        replay = self.shown if shown else self.replay
        slots = replay.add(
            {
                "features": np.stack(episode.features),
                "hand": np.stack(episode.hand),
                "plan": self._policy.plan(episode).features,
                "actions": np.stack(episode.actions),
                "duration": np.array(episode.sim_steps) / self._config.stride,
                "success": np.array(episode.successes) / self._config.stride,
                "length": np.array(len(episode.actions)),
                "terminated": np.array(episode.terminated),
            }
        )
        return {name: float(term.sum()) for name, term in self._label(replay, slots).terms.items()}

    def clone(self) -> None:
        """Starts the actor from the demos' actions."""
        rng = seeds.generator(seeds.Stream.CLONING, self._seed)
        updates = trange(self._config.demos.cloning_updates, desc="Cloning demos", mininterval=1)
        self.sac.clone(self._draw(self.shown, self._config.sac.batch_size, rng) for _ in updates)
        self.publish()

    @timing.stage("update")
    def _update(self, agent_steps: int) -> None:
        rng = seeds.generator(seeds.Stream.UPDATE, self._seed, self.sac.updates)
        for batch in self._batches(agent_steps * self._config.sac.updates_per_step, rng):
            self.sac.update(batch, rng)

    def accelerate(self) -> None:
        if self._config.sac.compile:
            log.info("Compiling the update; the first time on a machine takes about a minute")
            self.sac.accelerate(next(self._batches(1, np.random.default_rng(0))))

    def _batches(self, count: int, rng: np.random.Generator) -> Iterator[Batch]:
        size = self._config.sac.batch_size
        for left in range(count, 0, -BATCHES_AT_ONCE):
            batches = min(left, BATCHES_AT_ONCE)
            fields = [
                field.unflatten(0, (batches, size))
                for field in self._draw(self.replay, batches * size, rng)
            ]
            if self.sac.cloning:
                rows = self.sac.cloning.rows
                shown = self._draw(self.shown, batches * rows, rng)
                for field, values in zip(fields, shown, strict=True):
                    field[:, :rows] = values.unflatten(0, (batches, rows))
            yield from map(Batch._make, zip(*fields, strict=True))

    def _draw(self, replay: Replay, count: int, rng: np.random.Generator) -> Batch:
        sac, stack = self._config.sac, self._config.frame_stack
        return replay.batch(*replay.sample(count, rng), sac.n_step, sac.discount, stack)

    @timing.stage("reward")
    def refit(self, updates: int) -> float:
        """Fits the reward on the demos and on replay, then relabels replay. Returns the loss."""
        self.wait()
        rng = seeds.generator(seeds.Stream.EMBEDDING, self._seed, self.sac.updates)
        loss = self._policy.reward.fit(self._demos, self._experience(rng), updates, rng)
        for replay in (self.replay, self.shown):
            for first in range(0, len(replay), RELABEL_EPISODES):
                self._label(replay, slice(first, first + RELABEL_EPISODES))
        return loss

    def _label(self, replay: Replay, slots: slice) -> Labels:
        labels = self._policy.reward.label(replay.read("features", slots), replay.outcomes(slots))
        replay.label(slots, labels.active, labels.rewards)
        return labels

    def _experience(self, rng: np.random.Generator) -> Experience:
        outcomes = self.replay.outcomes()
        success = np.pad(outcomes.success > 0, [(0, 0), (1, 0)])  # by frame, not by step
        time = np.arange(success.shape[1])
        solved, first = success.any(axis=1, keepdims=True), success.argmax(axis=1, keepdims=True)

        def sample(wanted: Array) -> tuple[Array, Array]:
            picks = rng.permutation(np.argwhere(wanted))[:REFIT_FRAMES]
            return picks[:, 0], picks[:, 1]

        failures = sample(~solved & (time <= outcomes.length[:, None]))
        slots, times = sample(solved & (success | (time < first)))
        labels = np.minimum(times / first[slots, 0], 1)
        return Experience(self.replay.frames(*failures), self.replay.frames(slots, times), labels)

    def state(self) -> dict[str, Any]:
        self.wait()
        return {
            "demos": self._demos,
            "replay": self.replay.state(),
            "shown": self.shown.state(),
            "sac": self.sac.state(),
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], policy: Policy, seed: int, hardware: Hardware
    ) -> "Learner":
        demos = [np.asarray(demo) for demo in state["demos"]]
        learner = cls(policy, demos, state["shown"]["added"], seed, hardware)
        learner.shown.load_state(state["shown"])
        learner.replay.load_state(state["replay"])
        learner.sac.load_state(state["sac"])
        return learner
