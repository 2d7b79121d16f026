"""Drives the learner's own episodes: frames become observations, and chunks become actions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.plans import Observation
from subgoal_sac.core.records import Array, EpisodeOptions, StepResult
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.perception.observation import ObservationEncoder

RENDERING_NOISE = 2  # levels of a pixel, by which a GPU may draw one scene differently

Choose = Callable[[list[Episode]], Array]  # a flat chunk in [-1, 1] for each episode
Track = Callable[[Episode, Observation], None]
ExternalReward = Callable[[list[Episode]], list[bool]]  # scores each, and says which to end


@dataclass
class AgentDriver:
    pool: EnvPool
    config: Config
    choose: Choose
    obs_encoder: ObservationEncoder | None = None  # without one, it keeps frames and raw readings
    track: Track | None = None
    external_reward: ExternalReward | None = None
    until_solved: bool = False

    def __post_init__(self) -> None:
        self.options = EpisodeOptions()  # so it gets no object's position, and no dense reward
        self._specs = [each.spec for each in self.pool.by_task()]

    def origin(self, episode: Episode) -> tuple[int, int]:
        return episode.start, episode.task

    def frames(self, episode: Episode) -> int:
        return 1

    def act(self, episodes: list[Episode]) -> list[Array]:
        for episode, chunk in zip(episodes, self.choose(episodes), strict=True):
            episode.actions.append(chunk.copy())
        return [self._unroll(episode, episode.actions[-1]) for episode in episodes]

    def history(self, episode: Episode) -> list[Array]:
        """All the simulator actions that it has taken."""
        return [action for chunk in episode.actions for action in self._unroll(episode, chunk)]

    def matches(self, episode: Episode, rebuilt: StepResult) -> bool:
        readings = self._readings(rebuilt)
        pose = self.obs_encoder.pose_map(readings) if self.obs_encoder else readings
        return (
            np.abs(rebuilt.frame.astype(int) - episode.frames[-1]).max() <= RENDERING_NOISE
            and np.array_equal(pose, episode.proprio[-1])
            and sum(rebuilt.successes) == sum(episode.successes)
        )

    def observe(self, episodes: list[Episode], results: Iterator[StepResult]) -> list[bool]:
        steps: list[StepResult] = []

        def moments() -> Iterator[tuple[Array, Array, int]]:
            for episode, result in zip(episodes, results, strict=True):
                steps.append(result)
                self._record(episode, result)
                yield result.frame, self._readings(result), episode.task

        if self.obs_encoder and self.track:  # each is encoded while the next is rendered
            for episode, obs in zip(episodes, self.obs_encoder.encode(moments()), strict=True):
                self.track(episode, obs)
        else:
            for episode, (_, readings, _) in zip(episodes, moments(), strict=True):
                episode.proprio.append(readings)
        stops = [self.until_solved and episode.solved for episode in episodes]
        if self.external_reward and steps[0].sim_steps:
            stops = self.external_reward(episodes)
        return [step.ended or stop for step, stop in zip(steps, stops, strict=True)]

    def _readings(self, step: StepResult) -> Array:
        return step.state[: None if self.config.use_hand else 0]

    def _record(self, episode: Episode, step: StepResult) -> None:
        if not (episode.keep_frames or self.external_reward):
            del episode.frames[1:]
        episode.frames += step.frames
        if step.sim_steps:
            episode.sim_steps.append(step.sim_steps)
            episode.successes.append(sum(step.successes))
            episode.ends_solved, episode.terminated = step.successes[-1], step.terminated

    def _unroll(self, episode: Episode, chunk: Array) -> Array:
        executed = chunk.reshape(self.config.chunk_len, -1)[: self.config.action_execute_dim]
        return self._specs[episode.task].from_unit(executed.repeat(self.config.action_repeat, 0))
