"""Episodes as the learner sees them. Warm-up, training and evaluation all run through here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac import stopping
from subgoal_sac.config import Config
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.records import Array, Plan, Step
from subgoal_sac.tensor_files import as_arrays
from subgoal_sac.training.senses import Senses


@dataclass
class Episode:
    key: int  # unique; seeds the episode's own random draws
    start: int
    task: int = 0
    keep_frames: bool = False
    may_generate: bool = True
    practising: bool = False  # whether it strays widely, to teach the pose estimator
    plan: Plan | None = None
    detour: Array | None = None  # what exploration adds to the plan's path
    passed: int = 0
    moved_at: int = 0  # the agent step at which its subgoal last changed
    terminated: bool = False
    ends_solved: bool = False
    frames: list[Array] = field(default_factory=list)  # all, or else the first and the latest
    features: list[Array] = field(default_factory=list)
    hand: list[Array] = field(default_factory=list)
    actions: list[Array] = field(default_factory=list)
    sim_steps: list[int] = field(default_factory=list)
    successes: list[int] = field(default_factory=list)
    events: list[str] = field(default_factory=list)  # what befell its plan
    progress: list[float] = field(default_factory=list)  # as an outside reward model sees it
    estimates: list[float] = field(default_factory=list)  # its probabilities of success

    @property
    def solved(self) -> bool:
        return any(self.successes)

    def state(self) -> dict[str, Any]:
        return {**vars(self), "plan": self.plan and dict(vars(self.plan))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Episode":
        fields = as_arrays(state)
        fields["plan"] = fields["plan"] and Plan(**fields["plan"])
        return cls(**fields)


Act = Callable[[list[Episode]], Array]
Judge = Callable[[list[Episode]], list[bool]]  # adds its predictions to each, and says which to end


class Stretch(NamedTuple):
    agent_steps: int
    sim_steps: int
    ended: list[Episode]


class Rollouts:
    def __init__(
        self,
        pool: EnvPool,
        senses: Senses,
        config: Config,
        judge: Judge | None = None,
        blind: bool = False,
    ) -> None:
        """`blind` renders nothing after the first frame, for a policy that needs no more."""
        self._blind = blind
        self._judge = judge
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
            steps = self._observe(
                "advance", running, [(self._unroll(c), self._blind) for c in actions]
            )
            stops = self._judge([*running.values()]) if self._judge else [False] * len(steps)
            rows = zip(running.items(), actions, steps, stops, strict=True)
            for (env, episode), chunk, step, stop in rows:
                episode.actions.append(chunk.copy())
                episode.sim_steps.append(step.sim_steps)
                episode.successes.append(step.successes)
                episode.ends_solved, episode.terminated = step.success, step.terminated
                taken.append(step.sim_steps)
                if step.terminated or step.timed_out or stop:
                    ended.append(self.running.pop(env))
        return Stretch(len(taken), sum(taken), ended)

    def restore(self) -> None:
        """Puts the simulators back where the running episodes left them."""
        calls = {
            env: (episode.start, np.array([a for c in episode.actions for a in self._unroll(c)]))
            for env, episode in self.running.items()
        }
        list(self._pool.stream("restore", calls, _tasks(self.running)))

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
            calls = dict(zip(episodes, arguments, strict=True))
            for step in self._pool.stream(method, calls, _tasks(episodes)):
                steps.append(step)
                yield step.frame

        if self._blind and method == "advance":
            features = np.zeros((len(list(frames())), 0))
        else:
            features = self._senses.features(frames())
        hands = np.stack([step.hand if self._config.use_hand else step.hand[:0] for step in steps])
        scaled = self._senses.scale_hand(hands)
        for row, (episode, step) in enumerate(zip(episodes.values(), steps, strict=True)):
            episode.features.append(features[row])
            episode.hand.append(scaled[row])
            if not (episode.keep_frames or self._judge):
                del episode.frames[1:]
            episode.frames.append(step.frame)
        return steps


def _tasks(episodes: Mapping[int, Episode]) -> dict[int, int]:
    return {env: episode.task for env, episode in episodes.items()}
