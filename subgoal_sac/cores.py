"""How many cores a process may use."""

import os


def usable_cores(wanted: int) -> int:
    """With 0, those that the scheduler or taskset has left to this process."""
    if hasattr(os, "sched_getaffinity"):
        return wanted or len(os.sched_getaffinity(0))
    return wanted or os.cpu_count() or 1
