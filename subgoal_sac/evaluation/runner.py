"""The rollout runner. Warm-up, training, every evaluation and the audit all step through it."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

from subgoal_sac.core import stopping
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.records import EpisodeOptions, StepResult
from subgoal_sac.envs.pool import EnvPool

log = logging.getLogger(__name__)

E = TypeVar("E")  # a driver's record of an episode


class Driver(Protocol[E]):
    """Connects a kind of policy to the runner."""

    options: EpisodeOptions

    def origin(self, episode: E) -> tuple[int, int]:
        """The episode's start, and the number of its task in the pool."""

    def frames(self, episode: E) -> int:
        """How many of the last simulator steps of the next call to render."""

    def act(self, episodes: list[E]) -> Sequence[Array]:
        """`[steps, action]` for each episode, in the simulator's own units."""

    def observe(self, episodes: list[E], results: Iterator[StepResult]) -> Sequence[bool]:
        """Reads all results, which arrive one by one. Returns which episodes are over."""


class ResumableDriver(Driver[E], Protocol[E]):
    """What `RolloutRunner.restore` needs besides."""

    def matches(self, episode: E, rebuilt: StepResult) -> bool:
        """Whether all of the episode's actions, taken again, led to where it stands."""


class Segment(NamedTuple):
    agent_steps: int
    sim_steps: int
    ended: list[Any]


class RolloutRunner(Generic[E]):
    def __init__(self, pool: EnvPool, driver: Driver[E]) -> None:
        self.running: dict[int, E] = {}  # by env
        self._pool, self._driver = pool, driver
        self._sim_steps, self._has_dropped = 0, False

    def idle_envs(self) -> list[int]:
        return [env for env in range(self._pool.size) if env not in self.running]

    def begin(self, episodes: Mapping[int, E]) -> None:
        if episodes:
            starts = [(self._driver.origin(e)[0], self._driver.options) for e in episodes.values()]
            self._call("reset", episodes, starts)
            self.running = dict(sorted({**self.running, **episodes}.items()))

    def advance(self, rounds: int = 1) -> Segment:
        """Takes `rounds` agent steps in each running episode, or as many as it has left."""
        agent_steps, before, ended = 0, self._sim_steps, []
        for _ in range(rounds):
            if not (running := dict(self.running)):
                break
            actions = self._driver.act(list(running.values()))
            over = self._call("step", running, [(each,) for each in actions])
            ended += [
                self.running.pop(env) for env, done in zip(running, over, strict=True) if done
            ]
            agent_steps += len(running)
        return Segment(agent_steps, self._sim_steps - before, ended)

    def run(self, episodes: Iterable[E]) -> Iterator[E]:
        """Yields each episode as it ends."""
        waiting = iter(episodes)
        while True:
            self.begin(dict(zip(self.idle_envs(), waiting, strict=False)))
            if not self.running:
                return
            yield from self.advance().ended
            stopping.check()

    def restore(self, actions: Sequence[Sequence[Array]]) -> None:
        """Puts the simulators back where the running episodes, with these actions, left them.

        An episode that comes out otherwise is dropped, since its next transition would be false.
        """
        driver = cast(ResumableDriver[E], self._driver)
        calls = {
            env: (self._driver.origin(episode)[0], taken, self._driver.options)
            for (env, episode), taken in zip(self.running.items(), actions, strict=True)
        }
        results = list(self._pool.stream("restore", calls, self._tasks(self.running)))
        for env, result in zip(calls, results, strict=True):
            if result.ended or not driver.matches(self.running[env], result):
                del self.running[env]
        if len(self.running) < len(calls) and not self._has_dropped:
            self._has_dropped = True
            log.info("An episode came out otherwise when it was rebuilt, so a new one begins.")

    def _call(
        self, method: str, episodes: Mapping[int, E], arguments: list[tuple[Any, ...]]
    ) -> Sequence[bool]:
        calls = {
            env: (*given, self._driver.frames(episode))
            for (env, episode), given in zip(episodes.items(), arguments, strict=True)
        }

        def results() -> Iterator[StepResult]:
            for result in self._pool.stream(method, calls, self._tasks(episodes)):
                self._sim_steps += result.sim_steps
                yield result

        return self._driver.observe(list(episodes.values()), results())

    def _tasks(self, episodes: Mapping[int, E]) -> dict[int, int]:
        return {env: self._driver.origin(episode)[1] for env, episode in episodes.items()}
