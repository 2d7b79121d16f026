"""Turns signals into an exception, raised where saving is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)

received: list[int] = []
_deferring = 0


class Stopped(BaseException):
    """Not an Exception, so that no library's error handling swallows it."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.exit_code = 128 + number


def install() -> None:
    for number in SIGNALS:
        signal.signal(number, _handle)


@contextmanager
def handled() -> Iterator[None]:
    """`install`, inside a caller's program: once the work is saved, a signal is the caller's."""
    ours = SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, _handle) for number in ours}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            first = received[0]
            received.clear()
            signal.raise_signal(first)


def _handle(number: int, _frame: FrameType | None) -> None:
    received.append(number)
    if not _deferring and len(received) == 1:  # a repeat must not cut the clean-up short
        check()


def check() -> None:
    if received:
        raise Stopped(received[0])


@contextmanager
def deferred() -> Iterator[None]:
    """Inside, a signal takes effect only at `check`. Outside, it does at once."""
    global _deferring
    _deferring += 1
    try:
        yield
    finally:
        _deferring -= 1
