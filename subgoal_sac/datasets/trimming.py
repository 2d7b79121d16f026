"""Cuts a recording down to its episode, with its actions and poses still in step."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.images import resize
from subgoal_sac.datasets.sources import Source, View
from subgoal_sac.datasets.spans import Span, find_span

SIDE = 64  # of the thumbnails by which the episode is found


def trimmed(source: Source, camera: str, notes: dict[str, list[str]]) -> Source:
    """It goes by `camera`, once it is read. `notes` then gains its name under what it has lost."""
    if camera not in source.views:
        return source

    @cache
    def span() -> Span:
        frames = islice(source.views[camera].frames(), source.length([camera]))
        found = find_span(np.array([resize(frame[None], SIDE, SIDE)[0] for frame in frames]))
        for reason in found.reasons:
            notes[reason] = list(dict.fromkeys([*notes.get(reason, []), source.name]))
        return found

    def frames(view: View) -> Iterator[Array]:
        return islice(span().relit(view.frames()), span().start, span().stop)

    def count(view: View) -> int:
        return view.count() - span().removed

    def rows(values: Array) -> Array:
        return values[span().start :][: len(values) - span().removed]

    def cut(read: Callable[[], Any] | None, how: Callable[[Any], Any] = rows) -> Any:
        return read and (lambda: how(read()))

    return replace(
        source,
        views={k: View(partial(count, v), partial(frames, v)) for k, v in source.views.items()},
        actions=cut(source.actions),
        low_dim=cut(source.low_dim),
        states=cut(source.states, lambda states: replace(states, rows=rows(states.rows))),
        tables=cut(source.tables, lambda tables: {key: rows(x) for key, x in tables.items()}),
    )
