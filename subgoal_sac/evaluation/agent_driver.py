"""Drives the learner's own episodes: frames become observations, and chunks become actions."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from subgoal_sac.agent import Agent
from subgoal_sac.config import Config
from subgoal_sac.core import timing
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.plans import Moment, Plan
from subgoal_sac.core.records import EpisodeOptions, StepResult
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.perception.familiarity import BadPicture

RENDERING_NOISE = 2  # levels of a pixel, by which a GPU may draw one scene differently

ExternalReward = Callable[[list[Episode]], list[bool]]  # scores each, and says which to end


@dataclass
class EpisodeDriver:
    """Records what the simulators report. A subclass chooses the actions."""

    pool: EnvPool
    config: Config
    external_reward: ExternalReward | None = field(default=None, kw_only=True)
    until: Callable[[Episode], bool] | None = field(default=None, kw_only=True)  # ends it early

    def __post_init__(self) -> None:
        self.options = EpisodeOptions()  # so it gets no object's position, and no dense reward
        self._specs = [each.spec for each in self.pool.by_task()]

    def choose(self, episode: Episode) -> Array:
        """A flat chunk in [-1, 1]."""
        raise NotImplementedError

    def look(self, episodes: list[Episode], moments: Iterator[Moment]) -> None:
        """Each moment is recorded as it is taken from `moments`."""
        list(moments)

    def origin(self, episode: Episode) -> tuple[int, int]:
        return episode.start, episode.task

    def frames(self, episode: Episode) -> int:
        return 1

    def act(self, episodes: list[Episode]) -> list[Array]:
        for episode in episodes:
            episode.add_action(self.choose(episode))
        return [self._unroll(episode, episode.actions[-1]) for episode in episodes]

    def history(self, episode: Episode) -> list[Array]:
        """All the simulator actions that it has taken."""
        return [action for chunk in episode.actions for action in self._unroll(episode, chunk)]

    def matches(self, episode: Episode, rebuilt: StepResult) -> bool:
        return (
            np.abs(rebuilt.frame.astype(int) - episode.frames[-1]).max() <= RENDERING_NOISE
            and np.allclose(self._proprio(rebuilt), episode.proprio[-1], atol=1e-5)
            and sum(rebuilt.successes) == sum(episode.successes)
        )

    def observe(self, episodes: list[Episode], results: Iterator[StepResult]) -> list[bool]:
        steps: list[StepResult] = []

        def moments() -> Iterator[Moment]:
            for episode, result in zip(episodes, results, strict=True):
                steps.append(result)
                episode.add_result(result, self._proprio(result), bool(self.external_reward))
                if result.corrections:
                    episode.actions[-1] = self._as_acted(episode, result)
                previous = episode.latest.obs if episode.latest else None
                seen = result.frame, episode.proprio[-1], episode.task
                yield Moment(*seen, previous, result.instruction)

        self.look(episodes, moments())
        stops = [bool(self.until and self.until(episode)) for episode in episodes]
        if self.external_reward and steps[0].sim_steps:
            stops = self.external_reward(episodes)
        return [step.ended or stop for step, stop in zip(steps, stops, strict=True)]

    def _as_acted(self, episode: Episode, result: StepResult) -> Array:
        """The last chunk, with a person's actions in place of those that they overrode."""
        chunk = episode.actions[-1].reshape(self.config.chunk_len, -1)
        acted = chunk.repeat(self.config.action_repeat, 0)
        for step, action in result.corrections.items():
            acted[step] = self._specs[episode.task].to_unit(action)
        return acted.reshape(len(chunk), self.config.action_repeat, -1).mean(1).ravel()

    def _proprio(self, step: StepResult) -> Array:
        return step.state[: None if self.config.use_hand else 0]

    def _unroll(self, episode: Episode, chunk: Array) -> Array:
        executed = chunk.reshape(self.config.chunk_len, -1)[: self.config.action_execute_dim]
        return self._specs[episode.task].from_unit(executed.repeat(self.config.action_repeat, 0))


@dataclass
class AgentDriver(EpisodeDriver):
    agent: Agent

    def look(self, episodes: list[Episode], moments: Iterator[Moment]) -> None:
        """Each frame is encoded while the next is rendered."""
        for episode, obs in zip(episodes, self.agent.encoder.encode(moments), strict=True):
            began = time.perf_counter()
            with timing.stage("act"):
                noise = self.plan_noise(episode)
                state = self.agent.observe(episode.latest, obs, episode.task, episode.key, noise)
            if state.lasting_fault:
                raise BadPicture(state.lasting_fault)
            if state.plans > len(episode.plans) or state.subgoal != episode.steps[-1].subgoal:
                timing.seconds["plan"] += time.perf_counter() - began
            episode.add_state(state)

    def plan_noise(self, episode: Episode) -> Callable[[Plan], Plan] | None:
        return None

    @timing.stage("act")
    def choose(self, episode: Episode) -> Array:
        assert episode.latest
        return self.agent.act(episode.latest)[0]
