"""The episodes of a set that a run uses, with frames as its live cameras would give them."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Protocol

import numpy as np

from subgoal_sac import stopping, tasks
from subgoal_sac.config import DemosConfig
from subgoal_sac.datasets.sources import Source, reading
from subgoal_sac.errors import UserError
from subgoal_sac.images import flip, square
from subgoal_sac.records import Array, Demo, EnvSettings, EnvSpec, States

log = logging.getLogger(__name__)

FROM_STATES = "states"


class Live(Protocol):
    """The simulator that the demos are for."""

    settings: EnvSettings

    @property
    def spec(self) -> EnvSpec: ...

    def film(self, states: States) -> Array: ...

    def measure(self, states: States) -> Array: ...

    def first_views(self, start: int, cameras: Sequence[str]) -> list[Array]: ...


class Demos:
    """Reads one episode at a time. Without a simulator, it shows the first stored camera."""

    def __init__(
        self, sources: Sequence[Source], config: DemosConfig, size: int, live: Live | None
    ) -> None:
        self.config, self._size, self.live = config, size, live
        sources = _of_task(sources, live) if live else sources
        self.cameras = _choose_cameras(sources, config, live)  # none, if drawn from states
        self.available = [
            source
            for source in sources
            if (set(self.cameras) <= set(source.views) if self.cameras else source.states)
        ]
        if not self.available:
            raise UserError(f"No episode has all of {', '.join(self.cameras)}. Set demos.camera.")
        self.sources = self.available[: config.episodes]
        for source in self.sources:
            source.length()

    def __len__(self) -> int:
        return len(self.sources)

    def __iter__(self) -> Iterator[Demo]:
        for source in self.sources:
            stopping.check()
            with reading(source.name):
                wanted = source.actions if self.config.use_actions else None
                demo = Demo(self.frames(source), wanted() if wanted else None)
            yield demo

    def frames(self, source: Source, limit: int | None = None) -> Array:
        with reading(source.name):
            if not self.cameras:
                assert self.live and source.states
                return self.live.film(source.states())
            views = [islice(source.views[camera](), limit) for camera in self.cameras]
            return np.stack([np.hstack([*map(self._fit, row)]) for row in zip(*views, strict=True)])

    def low_dim(self, source: Source) -> Array:
        with reading(source.name):
            if source.low_dim:
                return source.low_dim()
            if not (self.live and source.states):
                raise ValueError("it holds no states")
            return self.live.measure(source.states())

    def _fit(self, frame: Array) -> Array:
        frame = flip(square(np.ascontiguousarray(frame), self._size), self.config.flip)
        return frame[..., ::-1] if self.config.swap_colours else frame


def _of_task(sources: Sequence[Source], live: Live) -> Sequence[Source]:
    """A set may hold many tasks. If none is named as this one is, the check will speak."""
    name, text = live.settings.name, live.spec.text.casefold()
    exact = [source for source in sources if source.task == name]
    described = [source for source in sources if source.text.strip('". ').casefold() == text]
    if not exact and not described and len({source.text for source in sources}) > 1:
        log.warning("The demos have several instructions, and none is '%s'. Using all.", text)
    return exact or described or sources


def _choose_cameras(sources: Sequence[Source], config: DemosConfig, live: Live | None) -> list[str]:
    stored = list(dict.fromkeys(camera for source in sources for camera in source.views))
    has_states = any(source.states for source in sources)
    wanted = live.settings.cameras if live else stored[:1]
    if not stored and not has_states:
        raise UserError(
            f"No frames can be had from {sources[0].name}: it holds neither images nor simulator "
            "states to draw them from."
        )
    if config.camera == "auto":
        if stored and set(wanted) <= set(stored):
            return wanted
        drawable = live and has_states and tasks.family(live.settings.name).draws_states
        if not stored or (live and drawable and set(stored) <= set(live.spec.cameras)):
            return []
        chosen = stored[: len(wanted)]
    elif config.camera == FROM_STATES and has_states:
        return []
    else:
        chosen = config.camera.split(",")
    if not set(chosen) <= set(stored) or (live and len(chosen) != len(wanted)):
        offered = ", ".join([*stored, *([FROM_STATES] if has_states else [])])
        raise UserError(
            f"demos.camera must name a stored camera for each of render.camera "
            f"({', '.join(wanted)}). The demos have: {offered}."
        )
    return chosen
