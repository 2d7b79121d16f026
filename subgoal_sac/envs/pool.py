"""Simulators in worker processes. Results come in a fixed order, so runs are reproducible."""

import copy
import logging
import multiprocessing
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from subgoal_sac.core import tasks, timing
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Demo, EnvSettings, EnvSpec, EpisodeOptions, States
from subgoal_sac.envs import interpreter, messages
from subgoal_sac.envs.adapters import libero_assets
from subgoal_sac.envs.backend import environment, working_backend

log = logging.getLogger(__name__)

ANSWER_TIMEOUT_S = 300.0
WAIT_SLICES = 100
BOOTSTRAP = Path(__file__).with_name("bootstrap.py")


class WorkerError(UserError):
    pass


def _by_task(settings: EnvSettings) -> list[EnvSettings]:
    return [replace(settings, name=name) for name in settings.name.split(",")]


def _variables(settings: EnvSettings) -> dict[str, str]:
    """The workers' environment, once all that they need is known to be there."""
    task = _by_task(settings)[0].name
    package = interpreter.check(settings.python, task)
    variables = environment(working_backend())
    if package and tasks.family(task) == tasks.LIBERO:
        variables[libero_assets.VARIABLE] = str(libero_assets.locate(package))
    return variables


def _remark_on(spec: EnvSpec, task: str) -> None:
    if not spec.repeatable:
        log.warning(
            "Two resets of %s with one seed differ, so its evaluations do not share their starts. "
            "If you can, draw them from self.np_random.",
            task,
        )
    if spec.starts == 1:
        log.warning("Every start of %s looks the same, so its scores are of one start.", task)
    if spec.lag:
        log.warning(
            "The picture of %s is stale after a reset, so each reset waits for %d more idle steps. "
            "Do the same wherever you run its policy.",
            *(task, spec.lag),
        )


class _Worker:
    def __init__(
        self, number: int, settings: EnvSettings, indices: range, variables: Mapping[str, str]
    ) -> None:
        self.indices = indices
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [settings.python or sys.executable, BOOTSTRAP, str(theirs.fileno())],
                env=variables,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # standard output is kept for results
                process_group=0,  # out of Ctrl-C's reach
            )
        self._name = f"Simulator worker {number} ({settings.name}, pid {self.process.pid})"
        self.send((_by_task(settings), indices))

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # `receive` says why
            messages.send(self._pipe, message)

    @timing.stage("waiting", waiting=True)
    def receive(self, timeout: float) -> Any:
        try:
            # In slices, so that a run that was suspended for hours has used up only one.
            if not any(self._pipe.poll(timeout / WAIT_SLICES) for _ in range(WAIT_SLICES)):
                raise WorkerError(f"{self._name} gave no answer in {timeout:g} s.")
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise WorkerError(f"{self._name} died with exit code {self.process.wait()}.") from None
        if isinstance(answer, UserError):
            raise answer
        if isinstance(answer, Exception):
            raise WorkerError(f"{self._name} failed:\n{answer}")
        return answer

    def close(self) -> None:
        self._pipe.close()
        self.process.kill()  # it holds nothing worth saving, and may be hung
        self.process.wait()


class EnvPool:
    """Calls the methods of `episodes.Env` on `size` envs. Workers start without being awaited.

    If the settings name several tasks, each env has a simulator of each.
    """

    def __init__(self, settings: EnvSettings, size: int, cores: int) -> None:
        self.settings = settings
        self.size = size
        self.timeout = ANSWER_TIMEOUT_S
        self._task = 0
        self._specs: dict[int, EnvSpec] = {}
        self._rehearsed: dict[tuple[int, int], Demo | None] = {}
        count, variables = min(size, cores), _variables(settings)
        self.workers = [
            _Worker(n, settings, range(n, size, count), variables) for n in range(count)
        ]

    def by_task(self) -> list["EnvPool"]:
        """Views of the same workers, each set to one task."""
        views = [copy.copy(self) for _ in _by_task(self.settings)]
        for task, (view, settings) in enumerate(zip(views, _by_task(self.settings), strict=True)):
            view.settings, view._task = settings, self._task + task
        return views

    def stream(
        self,
        method: str,
        arguments: Mapping[int, tuple[Any, ...]],
        tasks: Mapping[int, int] | None = None,
    ) -> Iterator[Any]:
        """Yields each env's result as it is ready, in the order of `arguments`. Read them all."""
        for worker in self.workers:
            calls = [
                (index, self._task + (tasks[index] if tasks else 0), given)
                for index, given in arguments.items()
                if index in worker.indices
            ]
            if calls:
                worker.send((method, calls))
        for index in arguments:
            yield self.workers[index % len(self.workers)].receive(self.timeout)

    def call(self, method: str, *arguments: Any) -> Any:
        """On the first env."""
        (result,) = self.stream(method, {0: arguments})
        return result

    @property
    def spec(self) -> EnvSpec:
        if self._task not in self._specs:
            self._specs[self._task] = self.call("spec")
            _remark_on(self._specs[self._task], self.settings.name)
        return self._specs[self._task]

    def render_states(self, states: States) -> Array:
        return self.call("render_states", states)

    def measure(self, states: States) -> Array:
        return self.call("measure", states)

    def proprio_at(self, states: States) -> Array:
        """The robot's own readings in each recorded state, with nothing about objects."""
        return self.measure(states)[:, : len(self.first_proprio(0))]

    def first_proprio(self, start: int, kind: str = "hand") -> Array:
        return self.call("reset", start, EpisodeOptions(state=kind), 0).state

    def first_views(self, start: int, cameras: Sequence[str]) -> list[Array]:
        return self.call("first_views", start, cameras)

    def demonstrate(self, starts: list[int]) -> list[Demo | None]:
        self.rehearse(starts)
        return [self._rehearsed.pop((self._task, start)) for start in starts]

    def rehearse(self, starts: list[int]) -> None:
        """Runs the expert ahead of time, and keeps its episodes for `demonstrate`."""
        new = [
            (self._task, start) for start in starts if (self._task, start) not in self._rehearsed
        ]
        demos = self.stream("demonstrate", {env: (start,) for env, (_, start) in enumerate(new)})
        self._rehearsed |= dict(zip(new, demos, strict=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
