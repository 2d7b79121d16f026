"""Turns signals into an exception, raised where saving is safe."""

import signal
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
