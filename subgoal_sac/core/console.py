"""Messages and progress on standard error: bars on a terminal, and plain lines anywhere else."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

from tqdm import tqdm

T = TypeVar("T")

LINE_INTERVAL_S = 30.0
# The time left comes before the note, since a narrow terminal cuts the end off.
BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} {unit}, {remaining} left{postfix}"
LINE = "{desc}: {n:,}/{total:,} {unit}, {remaining} left{postfix}"

_log = logging.getLogger("subgoal_sac")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


@contextmanager
def messages(embedded: bool = False) -> Iterator[None]:
    """Shows the package's log. `embedded` in a user's program, it keeps to their logging set-up."""
    level, propagate, handler = _log.level, _log.propagate, _Handler()
    _log.setLevel(level if embedded and level else logging.INFO)
    if not (embedded and _log.hasHandlers()):
        _log.propagate = False
        _log.addHandler(handler)
    try:
        yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)
        _log.propagate = propagate


class ProgressBar:
    """`unit` is a plural. One that is `transient` leaves no trace if it is soon done."""

    def __init__(
        self, title: str, total: int, unit: str, done: int = 0, transient: bool = False
    ) -> None:
        self._title, self._note, self._total, self._unit = title, "", total, unit
        self._initial = self.done = min(done, total)
        self._began = self._printed = time.monotonic()
        shown, terminal = _log.level <= logging.INFO and done < total, sys.stderr.isatty()
        self._plain, self._bar = shown and not terminal, None
        if shown and terminal:
            self._bar = tqdm(
                desc=title,
                total=total,
                initial=done,
                unit=unit,
                leave=not transient,
                bar_format=BAR,
                mininterval=0.5,
                dynamic_ncols=True,
                smoothing=0,  # The mean rate includes the pauses for fits and validations.
            )
        elif self._plain and not transient:
            print(f"{title}: {done:,}/{total:,} {unit}", file=sys.stderr, flush=True)

    def describe(self, title: str, note: str) -> None:
        changed, self._title, self._note = title != self._title, title, note
        if self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.set_description_str(title, refresh=changed)

    def update(self, count: int = 1) -> None:
        self.done = min(self.done + count, self._total)
        if self._bar is not None:
            self._bar.update(self.done - self._bar.n)
        elif self._plain and (now := time.monotonic()) - self._printed >= LINE_INTERVAL_S:
            self._printed = now
            line = tqdm.format_meter(
                self.done,
                self._total,
                now - self._began,
                prefix=self._title,
                unit=self._unit,
                bar_format=LINE,
                postfix=self._note,
                initial=self._initial,
            )
            print(line, file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def track(
    items: Iterable[T], title: str, total: int, unit: str, done: int = 0, transient: bool = False
) -> Iterator[T]:
    """The items, with a `ProgressBar` that counts them."""
    with ProgressBar(title, total, unit, done, transient) as bar:
        for item in items:
            yield item
            bar.update()
