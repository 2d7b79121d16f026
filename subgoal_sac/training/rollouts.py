"""Episodes as the learner sees them. Warm-up, training and evaluation all run through here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac import stopping
from subgoal_sac.config import Config
from subgoal_sac.encoders.frozen import FrozenEncoder
from subgoal_sac.encoders.projection import Projection
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.records import Array, Plan, Step

_SEQUENCES = ("frames", "features", "hand", "actions")


@dataclass
class Episode:
    key: int  # unique; seeds the episode's own random draws
    start: int
    keep_frames: bool = False
    plan: Plan | None = None
    passed: int = 0
    terminated: bool = False
    ends_solved: bool = False
    frames: list[Array] = field(default_factory=list)  # only the first, unless keep_frames
    features: list[Array] = field(default_factory=list)
    hand: list[Array] = field(default_factory=list)
    actions: list[Array] = field(default_factory=list)
    sim_steps: list[int] = field(default_factory=list)
    successes: list[int] = field(default_factory=list)

    @property
    def solved(self) -> bool:
        return any(self.successes)

    def state(self) -> dict[str, Any]:
        return {**vars(self), "plan": self.plan and dict(vars(self.plan))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Episode":
        arrays = {name: [np.asarray(item) for item in state[name]] for name in _SEQUENCES}
        fields: dict[str, Any] = state | arrays
        episode = cls(**fields)
        if plan := state["plan"]:
            features, frames = np.asarray(plan["features"]), np.asarray(plan["frames"])
            episode.plan = Plan(features, plan["generated"], frames)
        return episode


Act = Callable[[list[Episode]], Array]


class Stretch(NamedTuple):
    agent_steps: int
    sim_steps: int
    ended: list[Episode]


@dataclass(frozen=True)
class Senses:
    encoder: FrozenEncoder
    project: Projection
    scale_hand: Projection

    def features(self, frames: Array | Iterator[Array]) -> Array:
        return self.encoder(frames, then=self.project)


class Rollouts:
    def __init__(self, pool: EnvPool, senses: Senses, config: Config) -> None:
        self.running: dict[int, Episode] = {}  # by env
        self._pool = pool
        self._senses = senses
        self._config = config

    def idle_envs(self) -> list[int]:
        return [env for env in range(self._pool.size) if env not in self.running]

    def begin(self, episodes: Mapping[int, Episode]) -> None:
        if episodes:
            self._observe("reset", episodes, [(episode.start,) for episode in episodes.values()])
            self.running = dict(sorted({**self.running, **episodes}.items()))

    def advance(self, act: Act, rounds: int = 1) -> Stretch:
        """Takes `rounds` agent steps in each running episode, or as many as it has left."""
        taken, ended = [], []
        for _ in range(rounds):
            if not (running := dict(self.running)):
                break
            actions = act(list(running.values()))
            steps = self._observe("advance", running, [(self._unroll(c),) for c in actions])
            for (env, episode), chunk, step in zip(running.items(), actions, steps, strict=True):
                episode.actions.append(chunk.copy())
                episode.sim_steps.append(step.sim_steps)
                episode.successes.append(step.successes)
                episode.ends_solved, episode.terminated = step.success, step.terminated
                taken.append(step.sim_steps)
                if step.terminated or step.timed_out:
                    ended.append(self.running.pop(env))
        return Stretch(len(taken), sum(taken), ended)

    def restore(self) -> None:
        """Puts the simulators back where the running episodes left them."""
        calls = {
            env: (episode.start, np.array([a for c in episode.actions for a in self._unroll(c)]))
            for env, episode in self.running.items()
        }
        list(self._pool.stream("restore", calls))

    def run(
        self,
        episodes: Sequence[Episode],
        act: Act,
        until_solved: bool = False,
    ) -> Iterator[Episode]:
        """Yields each episode as it ends."""
        waiting = iter(episodes)
        while True:
            self.begin(dict(zip(self.idle_envs(), waiting, strict=False)))
            if not self.running:
                return
            yield from self.advance(act).ended
            for env, episode in list(self.running.items()):
                if until_solved and episode.solved:
                    yield self.running.pop(env)
            stopping.check()

    def _unroll(self, chunk: Array) -> Array:
        """The simulator actions that a flat chunk stands for."""
        executed = chunk.reshape(self._config.chunk_len, -1)[: self._config.action_execute_dim]
        return executed.repeat(self._config.action_repeat, axis=0)

    def _observe(
        self, method: str, episodes: Mapping[int, Episode], arguments: list[tuple[Any, ...]]
    ) -> list[Step]:
        steps: list[Step] = []

        def frames() -> Iterator[Array]:
            for step in self._pool.stream(method, dict(zip(episodes, arguments, strict=True))):
                steps.append(step)
                yield step.frame

        features = self._senses.features(frames())
        hands = np.stack([step.hand if self._config.use_hand else step.hand[:0] for step in steps])
        scaled = self._senses.scale_hand(hands)
        for row, (episode, step) in enumerate(zip(episodes.values(), steps, strict=True)):
            episode.features.append(features[row])
            episode.hand.append(scaled[row])
            if episode.keep_frames or not episode.frames:
                episode.frames.append(step.frame)
        return steps
