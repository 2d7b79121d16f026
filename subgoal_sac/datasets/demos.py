"""The episodes of a set that a run uses, with frames as its live cameras would give them."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Protocol

import numpy as np

from subgoal_sac.config import DemosConfig
from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Array, Demo, EnvSettings, EnvSpec, States
from subgoal_sac.datasets import cropping
from subgoal_sac.datasets.selection import ALL, AUTO, Selection
from subgoal_sac.datasets.sources import MAX_EPISODE_BYTES, MAX_FRAMES, Source, reading
from subgoal_sac.utils import stopping
from subgoal_sac.utils.images import flip, square

log = logging.getLogger(__name__)

FROM_STATES = "states"
MIN_DECODED_SHARE = 0.9  # a trimmed video may begin with a few frames that cannot be decoded


class Live(Protocol):
    """The simulator that the demos are for."""

    settings: EnvSettings

    @property
    def spec(self) -> EnvSpec: ...

    def render_states(self, states: States) -> Array: ...

    def measure(self, states: States) -> Array: ...

    def first_views(self, start: int, cameras: Sequence[str]) -> list[Array]: ...


class Demos:
    """Reads one episode at a time. Without a simulator, it shows the first stored camera."""

    def __init__(
        self, sources: Sequence[Source], config: DemosConfig, size: int, live: Live | None
    ) -> None:
        self.config, self._size, self.live = config, size, live
        selection = Selection(sources)
        if config.task not in (AUTO, ALL):
            selection.by_instruction(config.task)
        elif live and config.task == AUTO:
            selection.by_task(live.settings.name, live.spec)
        selection.by_labels(config)
        self.cameras = _choose_cameras(selection.kept, config, live)  # none, if drawn from states
        needed = ", ".join(self.cameras) or FROM_STATES
        if not selection.keep(self._can_show, f"without {needed} (demos.camera)"):
            raise UserError(f"No episode has all of {needed}. Set demos.camera.")
        self.available, self.left_out = selection.kept, dict(selection.left_out)
        if self.left_out:
            reasons = "; ".join(f"{count} {reason}" for reason, count in self.left_out.items())
            left_out = len(sources) - len(self.available)
            log.warning("Left out %d of %d demos: %s.", left_out, len(sources), reasons)
        self.sources = self.available[: config.episodes]
        self.lengths = [source.length(self.cameras) for source in self.sources]
        self._check_lengths()
        self._warned_of_crop = False

    def __len__(self) -> int:
        return len(self.sources)

    def __iter__(self) -> Iterator[Demo]:
        for source in self.sources:
            stopping.check()
            yield self.read(source)

    def read(self, source: Source) -> Demo:
        with reading(source.name):
            wanted = source.actions if self.config.use_actions else None
            return Demo(self.frames(source), wanted() if wanted else None)

    def frames(self, source: Source, limit: int | None = None) -> Array:
        """`[time, size, size * cameras, 3]`."""
        with reading(source.name):
            if not self.cameras:
                assert self.live and source.states
                return self.live.render_states(source.states())
            # One array, made first: small ones kept between a decoder's large buffers would
            # fragment the heap, and hold on to gigabytes.
            count = min(source.length(self.cameras), limit or MAX_FRAMES)
            frames = np.empty((count, self._size, self._size * len(self.cameras), 3), np.uint8)
            views = zip(self.cameras, np.split(frames, len(self.cameras), axis=2), strict=True)
            decoded = min(self._fill(view, source, camera) for camera, view in views)
            if decoded < MIN_DECODED_SHARE * count:
                raise ValueError(f"only {decoded} of its {count} frames can be decoded")
            return frames[:decoded]

    def low_dim(self, source: Source) -> Array:
        with reading(source.name):
            if source.low_dim:
                return source.low_dim()
            if not (self.live and source.states):
                raise ValueError("it holds no states")
            return self.live.measure(source.states())

    def _can_show(self, source: Source) -> bool:
        return set(self.cameras) <= set(source.views) if self.cameras else bool(source.states)

    def _check_lengths(self) -> None:
        longest = max(self.lengths)
        if longest * self._size**2 * 3 * len(self.cameras) > MAX_EPISODE_BYTES:
            raise UserError(
                f"{self.sources[self.lengths.index(longest)].name} would take over "
                f"{MAX_EPISODE_BYTES >> 30} GiB. Lower render.image_size, or shorten it."
            )
        if self.live and longest - 1 > (limit := self.live.settings.episode_length):
            log.warning(
                "%d of %d demos are longer than the limit of %d steps, with up to %d frames. If a "
                "frame is a step, the task may not fit: raise --config.episode_length.",
                *(sum(length - 1 > limit for length in self.lengths), len(self), limit, longest),
            )

    def _fill(self, view: Array, source: Source, camera: str) -> int:
        """Decodes one camera's frames into `view`, and returns how many there were."""
        config, motion, count = self.config, None, 0
        fit = self.live.settings.fit if self.live else "crop"
        crop = cropping.WHOLE if fit != "crop" and config.crop == cropping.CENTER else config.crop
        for count, frame in enumerate(islice(source.views[camera].frames(), len(view)), 1):
            kept = cropping.cut(frame, crop)
            if kept.shape != frame.shape and not self._warned_of_crop:
                motion = motion or cropping.Motion(frame)
                motion.add(frame)
            small = flip(
                square(kept, self._size, "pad" if fit == "pad" else "stretch"), config.flip
            )
            view[count - 1] = small[..., ::-1] if config.swap_colours else small
        if motion and (lost := motion.lost_share(config.crop)) > cropping.MAX_LOST_SHARE:
            self._warned_of_crop = True
            log.warning(
                "%.0f%% of the motion in %s lies outside the %s that is kept. "
                "Try --config.demos.crop=%s.",
                100 * lost,
                source.name,
                "middle square" if config.crop == cropping.CENTER else "box",
                motion.best_crop(),
            )
        return count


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
        if len(stored) > len(chosen):
            log.warning(
                "The demos have the cameras %s, and not %s. Using %s; see demos.camera.",
                *(", ".join(cameras) for cameras in (stored, wanted, chosen)),
            )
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
