"""Reads videos that have several cameras side by side as a recording of each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.cropping import MAX_PANEL_ASPECT, MIN_PANEL_ASPECT
from subgoal_sac.datasets.sources import Source, View, reading, stored_cameras


def in_panels(sources: Sequence[Source], cameras: int) -> list[Source]:
    """They are left as they are, unless their one view is as wide as that many `cameras`."""
    if cameras > 1 and len(stored_cameras(sources)) == 1:
        aspect = _aspect(sources) / cameras
        if MIN_PANEL_ASPECT <= aspect <= MAX_PANEL_ASPECT:
            return [_split(source, cameras) for source in sources]
    return list(sources)


def _aspect(sources: Sequence[Source]) -> float:
    for source in sources:
        for view in source.views.values():
            with suppress(UserError), reading(source.name):  # Damage is reported later.
                height, width = next(view.frames()).shape[:2]
                return width / height
    return 0


def _split(source: Source, cameras: int) -> Source:
    def frames(view: View, index: int) -> Iterator[Array]:
        return (np.array_split(frame, cameras, axis=1)[index] for frame in view.frames())

    views = {
        f"panel_{index + 1}": View(view.count, partial(frames, view, index))
        for view in source.views.values()
        for index in range(cameras)
    }
    return replace(source, views=views)
