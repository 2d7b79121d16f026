"""When a command began, and the time spent in each stage of a step."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

seconds: defaultdict[str, float] = defaultdict(float)


@contextmanager
def stage(name: str, waiting: bool = False) -> Iterator[None]:
    """Counts the thread's own CPU time, since stages share cores; or wall time, for a wait."""
    clock = time.perf_counter if waiting else time.thread_time
    began = clock()
    yield
    spent = clock() - began
    seconds[name] += spent


_began: list[float] = []


def command_began() -> float:
    """When the present command began: with the process, unless `timed_command` says otherwise."""
    import psutil  # workers use this module, and may lack it

    return _began[-1] if _began else psutil.Process().create_time()


@contextmanager
def timed_command() -> Iterator[None]:
    _began.append(time.time())
    _phases.clear()
    try:
        yield
    finally:
        _began.pop()


_phases: defaultdict[str, float] = defaultdict(float)
_open: list[str] = []
_since = 0.0


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Counts the main thread's wall time, less that of the phases inside it."""
    phases_so_far()
    _open.append(name)
    try:
        yield
    finally:
        phases_so_far()
        _open.pop()


def phases_so_far() -> dict[str, float]:
    global _since
    now = time.perf_counter()
    if _open:
        _phases[_open[-1]] += now - _since
    _since = now
    return dict(_phases)
