"""Finds the live camera in a set of demos, how far off it stood, and which way round it was."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from subgoal_sac.config import DemosConfig
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.images import composed, flip, square
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import EnvSettings
from subgoal_sac.datasets import cropping, likeness
from subgoal_sac.datasets.endings import without_idle_ends
from subgoal_sac.datasets.likeness import ALIKE, FAULTS, STRANGE_OBJECTS, SURE_COLOURS, Firsts
from subgoal_sac.datasets.selection import AUTO
from subgoal_sac.datasets.sources import Source, reading, stored_cameras
from subgoal_sac.datasets.viewpoint import Viewpoint, find_viewpoint
from subgoal_sac.perception.homography import varies

log = logging.getLogger(__name__)

SAMPLED = 8
PREVIEW_FRAMES = 64  # enough to follow a video that is idle for two thirds of its length
KEPT_PREVIEWS = 32
AS_STRANGE = 1.1  # times a live start's strangeness, which a codec may add
MARGIN = 0.1  # in correlation; by this much another crop or flip must do better


def as_live(kept: Array, config: DemosConfig, size: int, fit: str, view: Viewpoint) -> Array:
    """A cropped frame as the live camera would give it."""
    small = _fitted(kept, size, fit)
    if view.moved and view.homography:
        small = view.homography.warp(small)
    small = flip(small, config.flip)
    return small[..., ::-1] if config.swap_colours else small


def _fitted(kept: Array, size: int, fit: str) -> Array:
    return square(kept, size, "pad" if fit == "pad" else "stretch")


def _spread(sources: Sequence[Source], camera: str) -> list[Source]:
    """Some with this camera, from all over the set."""
    having = [source for source in sources if camera in source.views]
    return having and [having[at] for at in np.unique(keyframes(np.arange(len(having)), SAMPLED))]


class Aligner:
    """It changes only keys that are at their defaults, and only where the pictures are clear."""

    def __init__(
        self,
        sources: Sequence[Source],
        config: DemosConfig,
        settings: EnvSettings,
        views: Mapping[str, Firsts],
    ) -> None:
        self._sources, self._settings, self._views = sources, settings, views
        self._typed, self._config = config, config.resolved()
        self.live = views[settings.cameras[0]]
        self._camera = ""  # the stored one for `live`, once it is known to show the same view
        self._least_match = 0.0
        self._weights: Array | float = 1.0
        self._own_crop, self._own_turns = cache(self._find_own_crop), cache(self._find_own_turns)
        self._stored_preview = lru_cache(KEPT_PREVIEWS)(self._decode_preview)
        self._by_name = {source.name: source for source in sources}
        self.viewpoints: dict[str, Viewpoint] = {}  # by stored camera

    def align(self, cameras: list[str]) -> tuple[list[str], dict[str, Any]]:
        """The stored camera for each live one, and the keys to change. It says what it found."""
        given, wanted = self._config, self._settings.cameras
        if given.camera == AUTO and cameras != wanted:
            cameras = self._find_cameras(cameras)
        if found := self._find_crop(self._sample(self._sources, cameras[0])):
            self._change("crop", *found)
        for stored, camera in zip(cameras, wanted, strict=True):
            self._find_viewpoint(stored, camera)
        shown = self._firsts(self._sources, cameras[0])
        if shown and likeness.likeliest_camera(shown, wanted[0], self._views) == wanted[0]:
            for change in list(self._find_turns(shown, self._config)):
                self._change(*change)
            self._camera = cameras[0]
            self._least_match = self._find_least_match()
        return cameras, {key: value for key, value in self._config if value != getattr(given, key)}

    def config_of(self, source: Source, camera: str) -> DemosConfig:
        """An episode may have another crop, flip or order of colours than the rest of its set."""
        turns = self._own_turns(source.name) if self._camera else {}
        return self._config.model_copy(update=self._own_crop(source.name, camera) | turns)

    def preview(self, source: Source) -> Array | None:
        """A few small frames of its action. None if it is damaged, or the set has another view."""
        if (frames := self._stored_preview(source.name, self._camera)) is None:
            return None
        view = self.viewpoints.get(self._camera, Viewpoint())
        config = self.config_of(source, self._camera)
        return np.stack([as_live(frame, config, len(frame), "crop", view) for frame in frames])

    def oddity(self, source: Source, named: bool, late: bool) -> str:
        """What sets an episode apart from the rest of its set, if anything does."""
        shown = self._firsts([source], self._camera)
        if not shown:
            return ""
        if self._agreement(shown.edges) < self._least_match:
            return "does not begin with the live camera's view, as other demos do"
        if named:
            return ""
        strangeness = self._strangeness(shown.frames[0], late)
        if strangeness > self._most_strange and strangeness > AS_STRANGE * self._strangest_start:
            return "shows other objects than the simulator and the other demos"
        return ""

    def _find_cameras(self, guessed: list[str]) -> list[str]:
        stored, chosen = stored_cameras(self._sources), list[str]()
        if len(stored) == 1:
            return guessed
        samples = {camera: self._sample(self._sources, camera) for camera in stored}
        for wanted in self._settings.cameras:
            scores = {
                camera: self._match(frames, self._config.crop, wanted)
                for camera, frames in samples.items()
                if camera not in chosen
            }
            best = wanted if wanted in scores else max(scores, key=scores.__getitem__)
            if best != wanted and scores[best] < ALIKE:
                return guessed
            chosen.append(best)
        found = f"show in {', '.join(chosen)} what {self._settings.camera} does"
        self._change("camera", ",".join(chosen), found)
        return chosen

    def _find_crop(self, frames: Sequence[Array]) -> tuple[str, str] | None:
        """A part of the frame that is clearly more like the live view, and why there is one."""
        wanted, fit = self._settings.camera, self._settings.fit
        if self._typed.crop != AUTO or "," in wanted or len({x.shape for x in frames}) != 1:
            return None
        panels = cropping.panels(frames[0].shape[0], frames[0].shape[1], fit)
        crops = dict.fromkeys(panels, f"show several cameras, with {wanted} among them")
        crops |= dict.fromkeys(cropping.within_bars(frames, fit), "have a border")
        scores = {crop: self._match(frames, crop, wanted) for crop in crops}
        needed = max(ALIKE, self._match(frames, self._config.crop, wanted) + MARGIN)
        best = max(scores, key=scores.__getitem__, default="")
        return (best, crops[best]) if best and scores[best] >= needed else None

    def _find_viewpoint(self, stored: str, camera: str) -> None:
        previews = (self._stored_preview(s.name, stored) for s in _spread(self._sources, stored))
        if not (videos := [frames for frames in previews if frames is not None]):
            return
        view = self.viewpoints[stored] = find_viewpoint(videos, camera, self._views)
        if view.moved and view.homography:
            log.info(
                "The demos' view is %.1f px off that of %s, at %d px, so they are aligned with it.",
                *(view.homography.offset * self._settings.image_size, camera),
                self._settings.image_size,
            )

    def _decode_preview(self, name: str, camera: str) -> Array | None:
        """Cropped, but neither warped nor turned."""
        source, fit = self._by_name[name], self._settings.fit
        if camera not in source.views:
            return None
        crop = self.config_of(source, camera).crop
        with suppress(UserError), reading(name):  # damage is reported later
            picks = set(keyframes(np.arange(source.length([camera])), PREVIEW_FRAMES))
            kept = (x for at, x in enumerate(source.views[camera].frames()) if at in picks)
            frames = np.stack(
                [_fitted(cropping.cut(x, crop, fit), likeness.SIZE, fit) for x in kept]
            )
            return frames[without_idle_ends(frames)]
        return None

    def _find_turns(self, shown: Firsts, config: DemosConfig) -> Iterator[tuple[str, Any, str]]:
        """Each key to change in `config`, by which `shown` was read; its value; and the cause."""
        turn = likeness.possible_turns(shown, self.live)[0]
        if turn != "none" and self._typed.flip == AUTO:
            whole = composed(turn, config.flip)
            yield "flip", whole, f"are {FAULTS.get(whole, 'the right way round')}"
        colours = likeness.correlation(flip(shown.warmth, turn), self.live.warmth)
        if colours <= -SURE_COLOURS and self._typed.swap_colours == AUTO:
            order = "in order" if config.swap_colours else "swapped"
            yield "swap_colours", not config.swap_colours, f"have red and blue {order}"

    def _find_own_crop(self, name: str, camera: str) -> dict[str, Any]:
        found = self._find_crop(self._sample([self._by_name[name]], camera))
        return {"crop": found[0]} if found else {}

    def _find_own_turns(self, name: str) -> dict[str, Any]:
        """With one start, an object that is elsewhere would pass for mirrored scenery."""
        config = self._config.model_copy(update=self._own_crop(name, self._camera))
        frames = self._sample([self._by_name[name]], self._camera)
        shown = self._shown(frames, config, self.viewpoints.get(self._camera, Viewpoint()))
        if not (shown and varies(self.live.frames).any()):
            return {}
        if (
            likeness.same_view(shown, likeness.possible_turns(shown, self.live)[0], self.live)
            < ALIKE
        ):
            return {}
        return {key: value for key, value, _ in self._find_turns(shown, config)}

    def _find_least_match(self) -> float:
        """Half of what the best demo has, and of the worst live start, as a view may move."""
        shown = self._firsts(self._sources, self._camera)
        assert shown
        # Objects count for little, also where only the demos show that they may be elsewhere.
        self._weights = 1 / (0.05 + shown.unrest + self.live.unrest)
        theirs, ours = (list(map(self._agreement, x.each_edges)) for x in (shown, self.live))
        return min(max(theirs), min(ours)) / 2 if max(theirs) >= ALIKE else -1.0

    def _agreement(self, edges: Array) -> float:
        return likeness.correlation(edges, self.live.edges, self._weights)

    @cached_property
    def _most_strange(self) -> float:
        """If no demo fits, none is singled out: the check then judges the whole set."""
        shown = self._firsts(self._sources, self._camera)
        assert shown
        if (best := min(map(self._strangeness, shown.frames))) > STRANGE_OBJECTS:
            return math.inf
        # Where objects range widely, even one of the simulator's own starts looks strange.
        usual = max(map(self._strangeness, self.live.frames[: SAMPLED // 2]))
        return max(STRANGE_OBJECTS * likeness.FEW_DEMOS_ALLOWANCE, 2 * best, 2 * usual)

    @cached_property
    def _strangest_start(self) -> float:
        """Of all the simulator's own, since in some an object is hidden. It takes a second."""
        return max(map(self._strangeness, self.live.frames))

    def _strangeness(self, frame: Array, late: bool = False) -> float:
        return likeness.strange_objects(Firsts(frame[None]), self.live, late) or 0.0

    def _change(self, key: str, value: Any, found: str) -> None:
        self._config = self._config.model_copy(update={key: value})
        shown = str(value).lower() if isinstance(value, bool) else value
        log.info("The demos %s, so they are read with demos.%s=%s.", found, key, shown)

    def _match(self, frames: Sequence[Array], crop: str, camera: str) -> float:
        shown = self._shown(frames, self._config.model_copy(update={"crop": crop}), Viewpoint())
        return likeness.same_view_any_way(shown, self._views[camera]) if shown else -1.0

    def _firsts(self, sources: Sequence[Source], camera: str) -> Firsts | None:
        view = self.viewpoints.get(camera, Viewpoint())
        each = (
            self._shown(self._sample([source], camera), self.config_of(source, camera), view)
            for source in _spread(sources, camera)
        )
        frames = [shown.frames for shown in each if shown]
        return Firsts(np.concatenate(frames)) if frames else None

    def _shown(
        self, frames: Sequence[Array], config: DemosConfig, view: Viewpoint
    ) -> Firsts | None:
        size, fit = self._settings.image_size, self._settings.fit
        try:
            kept = [cropping.cut(frame, config.crop, fit) for frame in frames]
        except ValueError:  # the crop does not fit, which reading the demo will report
            return None
        shown = [as_live(frame, config, size, fit, view) for frame in kept]
        return Firsts(np.stack(shown)) if shown else None

    @staticmethod
    def _sample(sources: Sequence[Source], camera: str) -> list[Array]:
        """First frames as they are stored, from all over the set."""
        frames = []
        for source in _spread(sources, camera):
            with suppress(UserError), reading(source.name):  # damage is reported later
                frames.append(next(source.views[camera].frames()))
        return frames
