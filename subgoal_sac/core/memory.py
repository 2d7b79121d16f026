"""Hands memory back to Linux. Elsewhere these do nothing."""

import ctypes
import mmap
import sys

from subgoal_sac.core.arrays import Array

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def discard(array: Array) -> None:
    """For values that will not be read again, in a buffer that a library owns. They become zero."""
    first = -(-array.ctypes.data // mmap.PAGESIZE) * mmap.PAGESIZE
    size = (array.ctypes.data + array.nbytes - first) // mmap.PAGESIZE * mmap.PAGESIZE
    if _LIBC and size > 0:
        _LIBC.madvise(ctypes.c_void_p(first), ctypes.c_size_t(size), mmap.MADV_DONTNEED)


def trim() -> None:
    """glibc keeps what has been freed, which after set-up is hundreds of megabytes."""
    if _LIBC and hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
