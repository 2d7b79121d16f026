"""The time that this process has spent in each stage of a step, for benchmarks/speed.py."""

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
