"""A clip is what one camera saw of one episode: a video, or a run of numbered pictures."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.readers import media, names
from subgoal_sac.datasets.sources import Source, View, reading

log = logging.getLogger(__name__)

FRAME_SLOT, CAMERA_SLOT = "{frame}", "{camera}"
COLOUR_MODES = ("RGB", "RGBA", "CMYK", "YCbCr")


@dataclass(frozen=True)
class Clip:
    name: str  # its path under the set's folder, with no suffix, and FRAME_SLOT for that number
    files: Sequence[Path]

    @property
    def is_video(self) -> bool:
        return media.is_video(self.files[0])

    @cached_property
    def mode(self) -> str:
        """Of its first picture that can be read. Damage is reported with the episode."""
        for path in [] if self.is_video else self.files:
            with suppress(UserError), reading(path):
                return media.picture_mode(path)
        return "RGB"

    @cached_property
    def length(self) -> int:
        """0 if it is damaged."""
        try:
            return self.count()
        except UserError:
            return 0

    def count(self) -> int:
        for path in self.files:
            with reading(path):
                if self.is_video:
                    return media.count_frames(path)
                if not path.stat().st_size:
                    raise ValueError("the file is empty")
        return len(self.files)

    def frames(self) -> Iterator[Array]:
        for path in self.files:
            with reading(path):
                yield from media.frames(path) if self.is_video else [media.picture(path)]


def name_of(root: Path, file: Path) -> str:
    return (file.relative_to(root) if file != root else Path(file.name)).with_suffix("").as_posix()


def video_clips(root: Path, files: Sequence[Path]) -> list[Clip]:
    return [Clip(name_of(root, file), [file]) for file in files if media.is_video(file)]


def sort_out(root: Path, files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Pictures and videos; and apart, those whose paths call them depth, masks or thumbnails."""
    wanted: list[Path] = []
    asides: list[Path] = []
    for file in filter(_is_media, files):
        (asides if file != root and names.is_aside(name_of(root, file)) else wanted).append(file)
    return wanted, asides


def _is_media(file: Path) -> bool:
    return media.is_video(file) or media.is_picture(file)


def without_copies(found: Sequence[Clip]) -> list[Clip]:
    """Drops `3-stereo.mp4` and `3 copy.mp4` where `3.mp4` is there."""
    spelt = [tuple(names.words(clip.name)) for clip in found]
    known, kept = set(spelt), []
    for clip, own in zip(found, spelt, strict=True):
        original = tuple(word for word in own if not names.COPY.fullmatch(word))
        if original == own or original not in known:
            kept.append(clip)
    return kept


def note_passed_over(files: Sequence[Path], kept: Sequence[Clip]) -> None:
    used = {file for clip in kept for file in clip.files}
    rest = [file for file in filter(_is_media, files) if file not in used]
    if rest:
        log.info("Not read as episodes: %s.", names.some(rest, 2))


def sources(episodes: Sequence[Mapping[str, Clip]]) -> list[Source]:
    """Each is named by its file or its folder, or by its first file if it shares the folder."""
    files = [[file for clip in views.values() for file in clip.files] for views in episodes]
    places = [os.path.commonpath(own) for own in files]
    sharers = Counter(places)
    return [
        Source(
            place if sharers[place] == 1 else str(own[0]),
            {camera: View(clip.count, clip.frames) for camera, clip in views.items()},
        )
        for views, own, place in zip(episodes, files, places, strict=True)
    ]


def ambiguous(root: Path, found: str, readings: Mapping[str, str]) -> UserError:
    """`readings` gives a pattern of paths for each thing that the layout may mean."""
    choices = "; or to ".join(f"'{root / path}.*' if {what}" for what, path in readings.items())
    return UserError(f"{root} can be read in two ways: {found}. Set demos.path to {choices}.")
