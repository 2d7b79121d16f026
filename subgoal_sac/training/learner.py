"""Learning from ended episodes: replay, the reward's refits, and SAC's updates."""

import copy
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from subgoal_sac.agents.networks import Actor, Critics, Sizes
from subgoal_sac.agents.replay import Batch, Layout, Replay
from subgoal_sac.agents.sac import Sac
from subgoal_sac.config import Config, Job
from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.rewards.experience import replayed_experience
from subgoal_sac.rewards.model import Labels, RewardModel
from subgoal_sac.rewards.terms import Tracked, tracked
from subgoal_sac.utils import timing
from subgoal_sac.utils.hardware import Hardware

log = logging.getLogger(__name__)

RELABEL_EPISODES = 256
BATCHES_AT_ONCE = 8
COMPILE_AFTER = 3000  # updates; a task that is solved sooner would not win back the time


def replay_layout(config: Config, sizes: Sizes) -> Layout:
    episodes = config.replay_buffer_capacity // config.episode_length
    widths = sizes.features, sizes.pose, sizes.action, sizes.subgoal, sizes.base
    return Layout(episodes, config.horizon, *widths, 0 if config.follows else config.sample_per_seq)


def check_memory(layout: Layout, hardware: Hardware) -> None:
    needed, free = layout.bytes() / 1e9, hardware.free_memory() / 1e9
    if needed > free:
        raise UserError(
            f"A full replay needs {needed:,.1f} GB, but {hardware.device} has {free:,.1f} GB free. "
            "Lower replay_buffer_capacity."
        )


class Learner:
    def __init__(
        self,
        job: Job,
        sizes: Sizes,
        actor: Actor,
        rewards: Sequence[RewardModel],
        demos: list[list[Array]],
        hardware: Hardware,
    ) -> None:
        """It trains `actor` and `rewards` in place. `demos` holds each task's demos' features."""
        config = job.config
        self._config, self._seed = config, job.seed
        self._actor, self._rewards, self.demos = actor, rewards, demos
        layout = replay_layout(config, sizes)
        check_memory(layout, hardware)
        steps = layout.episodes * layout.horizon
        log.info("Replay: %.2f GB when full (%s agent steps)", layout.bytes() / 1e9, f"{steps:,}")
        self.replay = Replay(layout, hardware.device)
        critics = Critics(sizes.observation, sizes.action, config.sac)
        self.sac = Sac(copy.deepcopy(actor), critics, config.sac, hardware.device)
        self._thread = ThreadPoolExecutor(1, "learner", hardware.enter_background_thread)
        self._overlaps = hardware.cores > 1  # on one core, it would only spoil the caches
        self._queued: list[Future[None]] = []
        self._asked = 0  # updates, done or queued

    def queue_updates(self, agent_steps: int, critics_only: bool = False) -> None:
        """They run in the background. All that shares their state waits, so runs still repeat."""
        if not (self._config.use_sac and len(self.replay)):  # without warm-up, it begins empty
            return
        self._asked += agent_steps * self._config.sac.updates_per_step
        self._queued.append(self._thread.submit(self._update, agent_steps, critics_only))
        if not self._overlaps:
            self.wait()

    def wait(self) -> None:
        while self._queued:
            self._queued.pop(0).result()

    def publish(self) -> None:
        """Copies the weights that are being trained into the actor that acts."""
        self.wait()
        for acting, trained in zip(self._actor.weights(), self.sac.actor.weights(), strict=True):
            acting.copy_(trained)

    @timing.stage("reward")
    def add(self, episode: Episode) -> dict[str, float]:
        """Returns the episode's total of each reward term."""
        self.wait()
        progress = np.array(episode.progress)
        if self._config.reward_model.relative:
            progress = np.diff(progress, prepend=0)
        successes = np.array(episode.successes) * self._config.use_success_flag
        slots = self.replay.add(
            {
                "features": np.stack(episode.features),
                "goal": np.stack([step.goal for step in episode.steps]),
                "base": np.stack([step.base for step in episode.steps]),
                **tracked(episode)._asdict(),
                "proprio": np.stack([step.pose for step in episode.steps]),
                "task": np.array(episode.task),
                "predicted": progress,
                "actions": np.stack(episode.actions),
                "duration": np.array(episode.sim_steps) / self._config.stride,
                "success": successes / self._config.stride,
                "length": np.array(len(episode.actions)),
                "terminated": np.array(episode.terminated),
            }
        )
        return {
            name: float(term.sum()) for name, term in self._label(slots, episode.task).terms.items()
        }

    @timing.stage("update")
    def _update(self, agent_steps: int, critics_only: bool) -> None:
        rng = seeds.generator(seeds.Stream.UPDATE, self._seed, self.sac.updates)
        for batch in self._batches(agent_steps * self._config.sac.updates_per_step, rng):
            self.sac.update(batch, rng, critics_only)

    def worth_accelerating(self) -> bool:
        """It depends on the count of updates alone, so a resumed run rounds as an unbroken one."""
        at_once = self.sac.log_alpha.is_cuda and len(self.replay) > 0
        return self._config.sac.compile and (at_once or self._asked >= COMPILE_AFTER)

    def accelerate(self) -> None:
        if self._config.sac.compile:
            if not self.sac.log_alpha.is_cuda:  # a graph is captured at once
                log.info("Compiling the update; the first time on a machine takes about a minute")
            self.wait()
            self.sac.accelerate(next(self._batches(1, np.random.default_rng(0))))

    def _batches(self, count: int, rng: np.random.Generator) -> Iterator[Batch]:
        sac, stack = self._config.sac, self._config.frame_stack
        for left in range(count, 0, -BATCHES_AT_ONCE):
            picks = self.replay.sample(min(left, BATCHES_AT_ONCE) * sac.batch_size, rng)
            drawn = self.replay.batch(*picks, sac.n_step, sac.discount, stack)
            yield from map(Batch._make, zip(*(f.split(sac.batch_size) for f in drawn), strict=True))

    @timing.stage("reward")
    def refit(self, updates: int) -> float:
        """Fits the reward on the demos and on replay, then relabels replay. Returns the loss."""
        self.wait()
        rng, losses = seeds.generator(seeds.Stream.EMBEDDING, self._seed, self.sac.updates), []
        for task, (reward, demos) in enumerate(zip(self._rewards, self.demos, strict=True)):
            ours, features = self.replay.read("task") == task, partial(self.replay.pick, "features")
            own = replayed_experience(features, self.replay.outcomes(), ours, rng)
            losses.append(reward.fit(demos, own, updates, rng))
            slots = np.flatnonzero(ours)
            for first in range(0, len(slots), RELABEL_EPISODES):
                self._label(slots[first : first + RELABEL_EPISODES], task)
        return fmean(losses)

    def _label(self, slots: Array, task: int) -> Labels:
        seen = {name: self.replay.read(name, slots) for name in ("features", "proprio", "actions")}
        reward = self._rewards[task]
        if self._config.follows:
            found = Tracked(*(self.replay.read(name, slots) for name in Tracked._fields))
        else:  # its embedding is learned, and changes with each refit
            found = reward.track(seen["features"])
        labels = reward.label(found, self.replay.outcomes(slots), seen)
        self.replay.label(slots, rewards=labels.rewards)
        return labels

    def state(self) -> dict[str, Any]:
        self.wait()
        return {"demos": self.demos, "replay": self.replay.state(), "sac": self.sac.state()}

    def load_state(self, state: dict[str, Any]) -> None:
        self.demos = [[np.asarray(demo) for demo in task] for task in state["demos"]]
        self.replay.load_state(state["replay"])
        self.sac.load_state(state["sac"])
        self._asked = self.sac.updates
