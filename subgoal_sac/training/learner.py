"""Learning from ended episodes: replay, the reward's refits, and SAC's updates."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch

from subgoal_sac.agents.augmentation import InputNoise
from subgoal_sac.agents.guidance import Guidance
from subgoal_sac.agents.networks import Sizes
from subgoal_sac.agents.replay import Layout, Replay, returns_to_go
from subgoal_sac.agents.sac import Sac
from subgoal_sac.config import Config, Job
from subgoal_sac.core import seeds, timing
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import CPU, Hardware
from subgoal_sac.models.learned import Models
from subgoal_sac.models.users_parts import UsersLearner
from subgoal_sac.rewards.experience import replayed_experience
from subgoal_sac.rewards.model import Labels
from subgoal_sac.rewards.terms import Tracked, tracked
from subgoal_sac.robots.dynamics import as_actions, as_moves

log = logging.getLogger(__name__)

RELABEL_EPISODES = 256
COMPILE_AFTER = 3000  # updates; a task that is solved sooner would not win back the time


def replay_layout(config: Config, sizes: Sizes) -> Layout:
    episodes = config.replay_buffer_capacity // config.episode_length
    layout = Layout(episodes, config.horizon, sizes.inputs, sizes.action, config.follows)
    if config.has_waypoints:
        return layout
    return replace(layout, subgoal=sizes.subgoal_columns, keyframes=config.sample_per_seq)


def check_memory(layout: Layout, hardware: Hardware) -> None:
    needed, free = layout.bytes() / 1e9, hardware.free_memory() / 1e9
    if needed > free:
        raise UserError(
            f"A full replay needs {needed:,.1f} GB, but {hardware.device} has {free:,.1f} GB free. "
            "Lower replay_buffer_capacity."
        )


class Learner:
    def __init__(
        self, job: Job, models: Models, demos: list[list[Array]], hardware: Hardware
    ) -> None:
        """It trains the models' actor and rewards in place. `demos` holds each task's features."""
        config, self._sizes = job.config, models.sizes
        self._config, self._seed, self._dynamics = config, job.seed, models.robot.dynamics
        self._actor, self._rewards, self.demos = models.actor, models.rewards, demos
        self.guidance = [Guidance() for _ in models.tasks]
        layout = replay_layout(config, models.sizes)
        check_memory(layout, hardware)
        steps = layout.episodes * layout.horizon
        log.info("Replay: %.2f GB when full (%s agent steps)", layout.bytes() / 1e9, f"{steps:,}")
        self.replay = Replay(layout, hardware.device)
        self.sac = Sac(models.actor, config.sac, hardware.device, config.is_shown_episodes)
        noise = config.sac.input_noise, config.sac.batch_size
        self._noisy = InputNoise(self.sac.actor.gain, *noise) if config.has_waypoints else None
        self._users = UsersLearner(name, self.sac) if (name := config.parts.agent) else None
        self._thread = ThreadPoolExecutor(1, "learner", hardware.enter_background_thread)
        self._overlaps = hardware.cores > 1  # on one core, it would only spoil the caches
        self._queued: list[Future[None]] = []
        self._done = self._asked = 0  # updates; the second counts those that are queued too

    def queue_updates(self, agent_steps: int) -> None:
        """They run in the background. All that shares their state waits, so runs still repeat."""
        if not (self._config.use_sac and len(self.replay)):  # without warm-up, it begins empty
            return
        self._asked += agent_steps * self._config.sac.updates_per_step
        failing = fmean(each.failing(self._config) for each in self.guidance)
        self._queued.append(self._thread.submit(self._update, agent_steps, self.pulls(), failing))
        if not self._overlaps:
            self.wait()

    def pulls(self) -> Array:
        """`[tasks, 2]`: see `Guidance.pulls`."""
        return np.array([each.pulls(self._config) for each in self.guidance])

    def wait(self) -> None:
        while self._queued:
            self._queued.pop(0).result()

    def publish(self) -> None:
        """Copies the average of the weights that are being trained into the actor that acts."""
        self.wait()
        for acting, trained in zip(self._actor.weights(), self.sac.average.weights(), strict=True):
            acting.copy_(trained)

    @timing.stage("reward")
    def add(self, episode: Episode) -> dict[str, float]:
        """Returns the episode's total of each reward term."""
        self.wait()
        labels = self._label(self.replay.add(self._stored(episode)), episode.task)
        return {name: float(term.sum()) for name, term in labels.terms.items()}

    def total_reward(self, episode: Episode) -> float:
        """Of an episode that it does not learn from."""
        alone = Replay(replace(self.replay.layout, episodes=1), CPU)
        labels = self._rewarded(alone, alone.add(self._stored(episode)), episode.task)
        return float(labels.rewards.sum())

    def begin_again(self) -> None:
        """From the acting weights, which have been fitted to something else than SAC's loss."""
        for copy in self.sac.actor, self.sac.average, *self.sac.anchors:
            copy.load_state_dict(self._actor.state_dict())

    def _stored(self, episode: Episode) -> dict[str, Array]:
        progress = np.array(episode.progress)
        if self._config.reward_model.relative:
            progress = np.diff(progress, prepend=0)
        successes = np.array(episode.successes) * self._config.use_success_flag
        poses = np.stack([step.pose for step in episode.steps[:-1]])
        moves = partial(as_moves, self._dynamics, poses)
        return {
            "inputs": np.stack([step.inputs for step in episode.steps]),
            **({"taught": moves(np.stack(episode.taught))} if episode.taught else {}),
            **tracked(episode)._asdict(),
            "task": np.array(episode.task),
            "predicted": progress,
            "actions": moves(np.stack(episode.actions)),
            "corrected": np.array(episode.corrections) > 0,
            "duration": np.array(episode.sim_steps) / self._config.stride,
            "success": successes / self._config.stride,
            "length": np.array(len(episode.actions)),
            "terminated": np.array(episode.terminated),
            "solved": np.array(episode.is_success(self._config.use_success_flag)),
        }

    @timing.stage("update")
    def _update(self, agent_steps: int, pulls: Array, failing: float) -> None:
        torch.set_flush_denormal(True)  # For this thread. Empty bins would slow it by a fifth.
        rng = seeds.generator(seeds.Stream.UPDATE, self._seed, self._done)
        sac = self._config.sac
        for batch in self.replay.batches(agent_steps * sac.updates_per_step, sac, pulls, rng):
            seen = self._noisy(batch, len(self.replay), failing, rng) if self._noisy else batch
            (self._users or self.sac).update(seen, rng)
            self._done += 1

    def worth_accelerating(self) -> bool:
        """It depends on the count of updates alone, so a resumed run rounds as an unbroken one."""
        at_once = self.sac.log_alpha.is_cuda and len(self.replay) > 0
        return self._config.sac.compile and (at_once or self._asked >= COMPILE_AFTER)

    def accelerate(self) -> None:
        if self._config.sac.compile:
            if not self.sac.log_alpha.is_cuda:  # a graph is captured at once
                log.info("Compiling the update; the first time on a machine takes about a minute")
            self.wait()
            example = self.replay.batches(
                1, self._config.sac, self.pulls(), np.random.default_rng(0)
            )
            self.sac.accelerate(next(example))

    @timing.stage("reward")
    def refit(self, updates: int) -> float:
        """Fits the reward on the demos and on replay, then relabels replay. Returns the loss."""
        self.wait()
        rng, losses = seeds.generator(seeds.Stream.EMBEDDING, self._seed, self._done), []
        for task, (reward, demos) in enumerate(zip(self._rewards, self.demos, strict=True)):
            ours = self.replay.read("task") == task
            own = replayed_experience(self._features, self.replay.outcomes(), ours, rng)
            losses.append(reward.fit(demos, own, updates, rng))
            slots = np.flatnonzero(ours)
            for first in range(0, len(slots), RELABEL_EPISODES):
                self._label(slots[first : first + RELABEL_EPISODES], task)
        return fmean(losses)

    def _features(self, slots: Array, times: Array) -> Array:
        return self._sizes.seen(self.replay.pick("inputs", slots, times))["features"]

    def _rewarded(self, replay: Replay, slots: Array, task: int) -> Labels:
        seen = self._sizes.seen(replay.read("inputs", slots))
        moves, reward = replay.read("actions", slots), self._rewards[task]
        seen["actions"] = as_actions(self._dynamics, seen["proprio"][:, :-1], moves)
        if self._config.learns_embedding and not self._config.embedding.source:
            # It changes with each refit.
            found = reward.track(seen["features"])
        else:
            found = Tracked(*(replay.read(name, slots) for name in Tracked._fields))
        return reward.label(found, replay.outcomes(slots), seen)

    def _label(self, slots: Array, task: int) -> Labels:
        labels = self._rewarded(self.replay, slots, task)
        returns = returns_to_go(labels.rewards, self._config.sac.discount)
        self.replay.label(slots, {"rewards": labels.rewards, "return": returns[:, 0]})
        # What staying solved pays is known before it has ever happened.
        weights, discount = self._config.reward, self._config.sac.discount
        solved = (weights.progress + weights.success) / (1 - discount)
        self.sac.expect_returns(float(returns.min()), max(float(returns.max()), solved))
        return labels

    def state(self) -> dict[str, Any]:
        self.wait()
        return {
            "demos": self.demos,
            "replay": self.replay.state(),
            "sac": self.sac.state(),
            "updates": self._done,
            "users": self._users and self._users.state(),
            "guidance": [vars(each) for each in self.guidance],
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.demos = [[np.asarray(demo) for demo in task] for task in state["demos"]]
        self.replay.load_state(state["replay"])
        self.sac.load_state(state["sac"])
        self.guidance = [Guidance(**each) for each in state["guidance"]]
        self._done = self._asked = state["updates"]
        if self._users:
            self._users.load_state(state["users"])
