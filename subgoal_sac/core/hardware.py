"""The device and cores that a run uses."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import psutil
import torch

A = TypeVar("A")
B = TypeVar("B")

SMALL_UPDATE = 128 * 256**2  # batch x width²; up to here, more threads only add overhead
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    cores: int

    @contextmanager
    def all_cores(self) -> Iterator[None]:
        """Gives torch every core, in a phase in which the simulators rest."""
        before = torch.get_num_threads()
        torch.set_num_threads(self.cores)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def enter_thread(self) -> None:
        """Each thread has its own current GPU."""
        if self.device.index is not None:
            torch.cuda.set_device(self.device)

    def enter_background_thread(self) -> None:
        """It yields to the simulators and the encoder, and fills the gaps that they leave."""
        self.enter_thread()
        if sys.platform == "linux":  # elsewhere this would slow the whole process
            os.nice(5)

    def free_memory(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.mem_get_info(self.device)[0]
        return int(psutil.virtual_memory().available)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """A GPU otherwise adds up scattered gradients in a different order each time."""
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn" if device.type == "cuda" else before)
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)


def at_once(first: Callable[[], A], second: Callable[[], B], device: torch.device) -> tuple[A, B]:
    """Two small fits gain more from half of torch's threads each than from all of them in turn."""
    if (threads := torch.get_num_threads()) < 2 or device != CPU:
        return first(), second()
    torch.set_num_threads(threads // 2)
    try:
        with ThreadPoolExecutor(1) as thread:
            other = thread.submit(first)
            found = second()
            return other.result(), found
    finally:
        torch.set_num_threads(threads)


def used_memory(pid: int | None = None) -> int:
    """Resident bytes of a process, by default this one, and its workers."""
    process, total = psutil.Process(pid), 0
    for member in [process, *process.children()]:
        with suppress(psutil.NoSuchProcess):  # the pool reports a dead worker
            total += member.memory_info().rss
    return total
