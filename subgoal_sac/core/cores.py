"""How many cores a process may use."""

import os


def usable_cores(wanted: int) -> int:
    """The cores asked for, or with 0 all that the scheduler has left to this process."""
    if hasattr(os, "sched_getaffinity"):
        return wanted or len(os.sched_getaffinity(0))
    return wanted or os.cpu_count() or 1
