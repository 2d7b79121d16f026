"""Finds the live camera in a set of demos, and which way round it was saved."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from subgoal_sac.config import DemosConfig
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import EnvSettings
from subgoal_sac.datasets import cropping, likeness
from subgoal_sac.datasets.likeness import ALIKE, FAULTS, STRANGE_OBJECTS, SURE_COLOURS, Firsts
from subgoal_sac.datasets.selection import AUTO
from subgoal_sac.datasets.sources import Source, reading, stored_cameras
from subgoal_sac.utils.images import flip, square

log = logging.getLogger(__name__)

SAMPLED = 8
PANEL_MARGIN = 0.1  # in correlation; by this much a part of the frame must beat the whole


def as_live(kept: Array, config: DemosConfig, size: int, fit: str) -> Array:
    """A cropped frame as the live camera would give it."""
    small = flip(square(kept, size, "pad" if fit == "pad" else "stretch"), config.flip)
    return small[..., ::-1] if config.swap_colours else small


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
        self._live = views[settings.cameras[0]]
        self._camera = ""  # the stored one for `_live`, once it is known to show the same view
        self._least_match = 0.0

    def align(self, cameras: list[str]) -> tuple[list[str], dict[str, Any]]:
        """The stored camera for each live one, and the keys to change. It says what it found."""
        given, wanted = self._config, self._settings.cameras
        if given.camera == AUTO and cameras != wanted:
            cameras = self._find_cameras(cameras)
        if self._typed.crop == AUTO and len(wanted) == 1:
            self._find_panel(cameras[0])
        shown = self._shown(self._sample(self._sources, cameras[0]))
        if shown and likeness.likeliest_camera(shown, wanted[0], self._views) == wanted[0]:
            self._find_flip_and_colours(shown)
            self._camera = cameras[0]
            self._least_match = self._find_least_match()
        return cameras, {key: value for key, value in self._config if value != getattr(given, key)}

    def oddity(self, source: Source, named: bool) -> str:
        """What sets an episode apart from the rest of its set, if anything does."""
        shown = self._shown(self._sample([source], self._camera)) if self._camera else None
        if not shown:
            return ""
        if likeness.correlation(shown.edges, self._live.edges) < self._least_match:
            return "does not begin with the live camera's view, as other demos do"
        if not named and self._strangeness(shown.frames[0]) > self._most_strange:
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
        found = f"The demos' camera {', '.join(chosen)} shows what {self._settings.camera} does"
        self._change("camera", ",".join(chosen), found)
        return chosen

    def _find_panel(self, camera: str) -> None:
        frames, wanted = self._sample(self._sources, camera), self._settings.camera
        if len({frame.shape for frame in frames}) != 1:
            return
        crops = cropping.panels(frames[0].shape[0], frames[0].shape[1], self._settings.fit)
        scores = {crop: self._match(frames, crop, wanted) for crop in crops}
        needed = max(ALIKE, self._match(frames, cropping.CENTER, wanted) + PANEL_MARGIN)
        if scores and scores[best := max(scores, key=scores.__getitem__)] >= needed:
            self._change("crop", best, f"The demos show several cameras, with {wanted} among them")

    def _find_flip_and_colours(self, shown: Firsts) -> None:
        turn = likeness.possible_turns(shown, self._live)[0]
        if turn != "none" and self._typed.flip == AUTO:
            self._change("flip", turn, f"The demos are {FAULTS[turn]}")
        colours = likeness.correlation(flip(shown.warmth, turn), self._live.warmth)
        if colours <= -SURE_COLOURS and self._typed.swap_colours == AUTO:
            self._change("swap_colours", True, "The demos' red and blue are swapped")

    def _find_least_match(self) -> float:
        """Half of what the best demo has, and of the worst live start, as a view may move."""
        shown = self._shown(self._sample(self._sources, self._camera))
        assert shown
        theirs, ours = (
            [likeness.correlation(edges, self._live.edges) for edges in firsts.each_edges]
            for firsts in (shown, self._live)
        )
        return min(max(theirs), min(ours)) / 2 if max(theirs) >= ALIKE else -1.0

    @cached_property
    def _most_strange(self) -> float:
        """If no demo fits, none is singled out: the check then judges the whole set."""
        shown = self._shown(self._sample(self._sources, self._camera))
        assert shown
        if (best := min(map(self._strangeness, shown.frames))) > STRANGE_OBJECTS:
            return math.inf
        # Where objects range widely, even one of the simulator's own starts looks strange.
        usual = max(map(self._strangeness, self._live.frames[: SAMPLED // 2]))
        return max(STRANGE_OBJECTS * likeness.FEW_DEMOS_ALLOWANCE, 2 * best, 2 * usual)

    def _strangeness(self, frame: Array) -> float:
        return likeness.strange_objects(Firsts(frame[None]), self._live) or 0.0

    def _change(self, key: str, value: Any, found: str) -> None:
        self._config = self._config.model_copy(update={key: value})
        shown = str(value).lower() if isinstance(value, bool) else value
        log.info("%s, so they are read with demos.%s=%s.", found, key, shown)

    def _match(self, frames: Sequence[Array], crop: str, camera: str) -> float:
        shown = self._shown(frames, crop)
        return likeness.same_view_any_way(shown, self._views[camera]) if shown else -1.0

    def _shown(self, frames: Sequence[Array], crop: str = "") -> Firsts | None:
        config, size, fit = self._config, self._settings.image_size, self._settings.fit
        try:
            kept = [cropping.cut(frame, crop or config.crop, fit) for frame in frames]
        except ValueError:  # the crop does not fit, which reading the demo will report
            return None
        return Firsts(np.stack([as_live(f, config, size, fit) for f in kept])) if kept else None

    @staticmethod
    def _sample(sources: Sequence[Source], camera: str) -> list[Array]:
        """First frames as they are stored, from all over the set."""
        having, frames = [source for source in sources if camera in source.views], []
        for at in np.unique(keyframes(np.arange(len(having)), SAMPLED)) if having else []:
            with suppress(UserError), reading(having[at].name):  # damage is reported later
                frames.append(next(having[at].views[camera].frames()))
        return frames
