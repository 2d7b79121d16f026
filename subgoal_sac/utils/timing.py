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
    try:
        yield
    finally:
        _began.pop()
