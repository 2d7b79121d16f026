"""The episodes of a set that a run uses, with frames as its live cameras would give them."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Protocol

import numpy as np

from subgoal_sac.config import DemosConfig
from subgoal_sac.config.demos import FRAME_KEYS
from subgoal_sac.core import console, seeds, stopping, tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Demo, EnvSettings, EnvSpec, States
from subgoal_sac.datasets import cropping
from subgoal_sac.datasets.actions import as_executed, open_gripper, with_signed_gripper
from subgoal_sac.datasets.alignment import Aligner, as_live
from subgoal_sac.datasets.endings import Endings
from subgoal_sac.datasets.late_starts import LateStarts
from subgoal_sac.datasets.likeness import Firsts
from subgoal_sac.datasets.panels import in_panels
from subgoal_sac.datasets.readers import names
from subgoal_sac.datasets.selection import ALL, AUTO, Selection
from subgoal_sac.datasets.sources import (
    MAX_EPISODE_BYTES,
    MAX_FRAMES,
    Source,
    reading,
    stored_cameras,
)
from subgoal_sac.datasets.trimming import trimmed
from subgoal_sac.datasets.viewpoint import Viewpoint

log = logging.getLogger(__name__)

FROM_STATES, CHECKING = "states", "Checking demos"
DAMAGED, UNLIKE = "that cannot be read", "that show something else (demos.check)"
UNFINISHED = "that do not finish the task (demos.keep_failed)"
COMPARED = 20  # demos, which show how the others should begin and end
STARTS = 16  # of the live simulator, to learn where its objects may be
STARTS_OF_OTHER_CAMERAS = 4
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
    """Reads one episode at a time. Without a simulator, it shows the first stored camera.

    With `align`, it compares the demos with the live camera, and `config` gains the camera, the
    crop, the flip and the order of colours that make them agree. A view that is a little off is
    warped onto the live one, and each video is cut down to its episode.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        config: DemosConfig,
        size: int,
        live: Live | None,
        align: bool = False,
    ) -> None:
        typed, config = config, config.resolved()
        self.config, self._size, self.live = config, size, live
        self._selection = selection = _select(sources, config, live)
        self.named = selection.named
        selection.kept = in_panels(selection.kept, len(live.settings.cameras) if live else 1)
        self.cameras = _choose_cameras(selection.kept, config, live)  # none, if drawn from states
        if not self.cameras and (unused := config.changed(*FRAME_KEYS)):
            raise UserError(
                f"These demos' frames are drawn from their states, so {unused} would do nothing. "
                "Leave that out, or name a stored camera in demos.camera."
            )
        self.corrections: dict[str, Any] = {}
        self.viewpoints: dict[str, Viewpoint] = {}  # by stored camera
        self.late: list[str] = []  # the names of demos that begin with the robot on its way
        self._aligner, lost = None, dict[str, list[str]]()
        if align and live and self.cameras:
            whole, guessed = selection.kept, self.cameras[0]
            selection.kept = [trimmed(source, guessed, lost) for source in whole]
            self._aligner = Aligner(selection.kept, typed, live.settings, self.live_views)
            self.cameras, self.corrections = self._aligner.align(self.cameras)
            if self.cameras[0] != guessed:
                selection.kept = [trimmed(source, self.cameras[0], lost) for source in whole]
            self.config = config.model_copy(update=self.corrections)
            self.viewpoints = self._aligner.viewpoints
        _warn_of_guessed_cameras(selection.kept, self.cameras, self.config, live)
        needed = ", ".join(self.cameras) or FROM_STATES
        if not selection.keep(self._can_show, f"without {needed} (demos.camera)"):
            raise UserError(f"No episode has all of {needed}. Set demos.camera.")
        self.available = list(selection.kept)  # those past `sources` are not yet checked
        usable, count = self.usable(), min(config.episodes, len(self.available))
        self.sources = list(
            console.track(islice(usable, count), CHECKING, count, "demos", transient=True)
        )
        self.left_out = dict(selection.left_out)
        if self.left_out:
            reasons = "; ".join(f"{count} {reason}" for reason, count in self.left_out.items())
            left_out = len(sources) - len(self.available)
            log.warning("Left out %d of %d demos: %s.", left_out, len(sources), reasons)
        if self.late:
            log.info("%d of %d demos begin late. They are used too.", len(self.late), len(self))
        self.mended = self._mended(lost)  # the names of demos, by what was done to them
        for remedy, mended in self.mended.items():
            log.warning(
                "%s in %d of %d demos: %s.", remedy, len(mended), len(self), names.some(mended)
            )
        self.lengths = [source.length(self.cameras) for source in self.sources]
        self._check_lengths()
        self._warned_of_crop = self._told_of_clipping = False

    def __len__(self) -> int:
        return len(self.sources)

    def __iter__(self) -> Iterator[Demo]:
        for source in self.sources:
            stopping.check()
            yield self.read(source)

    @cached_property
    def live_views(self) -> dict[str, Firsts]:
        """How episodes begin in each of the simulator's cameras."""
        assert self.live
        live = self.live
        frames: dict[str, list[Array]] = {camera: [] for camera in live.spec.cameras}
        for index in range(STARTS):
            cameras = (
                live.spec.cameras if index < STARTS_OF_OTHER_CAMERAS else live.settings.cameras
            )
            views = live.first_views(seeds.start(seeds.Stream.DEMO_START, index), cameras)
            for camera, view in zip(cameras, views, strict=True):
                frames[camera].append(view)
        return {camera: Firsts(np.stack(own)) for camera, own in frames.items()}

    def usable(self) -> Iterator[Source]:
        """Goes through `available`, and drops those that are damaged or show something else."""
        for source in list(self.available):
            stopping.check()
            if not (fault := self._fault(source)):
                yield source
                continue
            reason, message = fault
            self.available.remove(source)
            self._selection.left_out[reason] += 1
            if not self.available:
                raise UserError(message)
            log.warning("%s", message)

    def _mended(self, lost: dict[str, list[str]]) -> dict[str, list[str]]:
        mended = defaultdict(list)
        for source in self.sources:
            remedies = [f"Trimmed {what}" for what, having in lost.items() if source.name in having]
            own = self._config_of(source)
            keys = (f"demos.{k}={v}".lower() for k, v in own if v != getattr(self.config, k))
            for remedy in (*remedies, *(f"Set {key}" for key in keys)):
                mended[remedy].append(source.name)
        return dict(mended)

    def _config_of(self, source: Source) -> DemosConfig:
        return self._aligner.config_of(source, self.cameras[0]) if self._aligner else self.config

    def _fault(self, source: Source) -> tuple[str, str] | None:
        """Decodes it whole, since damage that showed only later would stop the run."""
        try:
            count = source.length(self.cameras)
            with reading(source.name):
                for camera in self.cameras:
                    _check_decoded(sum(1 for _ in source.views[camera].frames()), count)
                if not self.cameras and source.states:
                    source.states()
                if self.config.use_actions and source.actions:
                    source.actions()
        except UserError as error:
            return DAMAGED, str(error)
        if not self._aligner or (preview := self._aligner.preview(source)) is None:
            return None
        starts, endings = self._usual
        late = starts.is_late(preview)
        if fault := self._aligner.oddity(source, self.named, late):
            return UNLIKE, f"{source.name} {fault}."
        if not self.config.keep_failed and (fault := endings.fault(source.name, preview)):
            return UNFINISHED, f"{source.name} {fault}."
        if late and source.name not in self.late:
            self.late.append(source.name)
        return None

    @cached_property
    def _usual(self) -> tuple[LateStarts, Endings]:
        assert self._aligner
        previews = {s.name: self._aligner.preview(s) for s in self.available[:COMPARED]}
        videos = {name: frames for name, frames in previews.items() if frames is not None}
        return LateStarts(videos.values(), self._aligner.live), Endings(videos)

    def read(self, source: Source) -> Demo:
        with reading(source.name):
            actions = self._actions(source)
            return Demo(self.frames(source), actions)

    @cached_property
    def _opening(self) -> int | None:
        assert self.live
        recorded = [source.actions() for source in self.sources if source.actions]
        if (opening := open_gripper(recorded, self.live.settings.name)) is not None:
            log.warning("The demos' gripper opens at %d of 0 to 1. It is made -1 to 1.", opening)
        return opening

    def _actions(self, source: Source) -> Array | None:
        if not (self.config.use_actions and source.actions):
            return None
        recorded = source.actions()
        if not self.live:
            return recorded
        recorded = with_signed_gripper(recorded, self._opening)
        executed = as_executed(recorded, self.live.settings.name, self.live.spec)
        if not (self._told_of_clipping or np.array_equal(executed, recorded, equal_nan=True)):
            self._told_of_clipping = True
            log.info(
                "The demos' actions reach %.3g. They are clipped, as the simulator clips them.",
                np.abs(recorded).max(),
            )
        return executed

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
            _check_decoded(decoded, count)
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
        config, motion, count = self._config_of(source), None, 0
        # Outside a crop that the check has found, any motion is another camera's.
        is_panel = "crop" in self.corrections or config.crop != self.config.crop
        fit = self.live.settings.fit if self.live else "crop"
        viewpoint = self.viewpoints.get(camera, Viewpoint())
        for count, frame in enumerate(islice(source.views[camera].frames(), len(view)), 1):
            kept = cropping.cut(frame, config.crop, fit)
            if kept.shape != frame.shape and not (self._warned_of_crop or is_panel):
                motion = motion or cropping.Motion(frame)
                motion.add(frame)
            view[count - 1] = as_live(kept, config, self._size, fit, viewpoint)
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


def _select(sources: Sequence[Source], config: DemosConfig, live: Live | None) -> Selection:
    selection = Selection(sources)
    damage = [source.damage for source in sources if source.damage]
    if not selection.keep(lambda source: not source.damage, DAMAGED):
        raise UserError(damage[0])
    if damage:
        log.warning("%s", names.some(damage))
    if config.task not in (AUTO, ALL):
        selection.by_instruction(config.task)
    elif config.task == AUTO and live:
        selection.by_task(live.settings.name, live.spec)
    elif config.task == AUTO:
        selection.check_one_task()
    selection.by_labels(config)
    return selection


def _check_decoded(decoded: int, count: int) -> None:
    if decoded < max(1, int(MIN_DECODED_SHARE * count)):
        raise ValueError(f"only {decoded} of its {count} frames can be decoded")


def _warn_of_guessed_cameras(
    sources: Sequence[Source], chosen: list[str], config: DemosConfig, live: Live | None
) -> None:
    stored, wanted = stored_cameras(sources), live.settings.cameras if live else chosen
    if config.camera == AUTO and 0 < len(chosen) < len(stored) and chosen != wanted:
        log.warning(
            "The demos have the cameras %s, and not %s. Using %s; see demos.camera.",
            *(", ".join(cameras) for cameras in (stored, wanted, chosen)),
        )


def _choose_cameras(sources: Sequence[Source], config: DemosConfig, live: Live | None) -> list[str]:
    stored = stored_cameras(sources)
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
