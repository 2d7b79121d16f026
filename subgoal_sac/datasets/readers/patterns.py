"""A `demos.path` such as `demos/*/{camera}_{frame}.png`, which leaves nothing to be guessed."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.readers import clips, media, numbering
from subgoal_sac.datasets.readers.clips import CAMERA_SLOT, FRAME_SLOT, Clip
from subgoal_sac.datasets.readers.formats import frame_folders, videos
from subgoal_sac.datasets.sources import UNNAMED, Source

SLOTS = {
    "*": "[^/]*?",
    "{episode}": "[^/]+?",
    CAMERA_SLOT: "(?P<camera>[^/]+?)",
    FRAME_SLOT: r"(?P<frame>\d+(?:\.\d+)?)",
}
SLOT = re.compile(r"(\*|\{[^{}/]*\})")


def split(path: Path) -> tuple[Path, str]:
    """The folder above the first slot, and the pattern below it. A plain path has no pattern."""
    for index, part in enumerate(path.parts):
        if SLOT.search(part) and not Path(*path.parts[: index + 1]).exists():
            return Path(*path.parts[:index]), "/".join(path.parts[index:])
    return path, ""


def matching(root: Path, pattern: str, files: Sequence[Path]) -> list[Path]:
    """The files that fit, or that lie in a folder that does."""
    fits = re.compile(f"{_compiled(pattern).pattern}(/|$)")
    found = [file for file in files if fits.match(file.relative_to(root).as_posix())]
    if not found:
        raise UserError(f"There are no demos at {root / pattern}: no file fits that pattern.")
    return found


def read(root: Path, pattern: str, files: Sequence[Path]) -> tuple[str, list[Source]] | None:
    """Episodes as the pattern lays them out. None if it only chooses files for a format to read."""
    if not pattern:
        return None
    is_wanted = media.is_picture if FRAME_SLOT in pattern else media.is_video
    fits = _compiled(pattern)
    episodes: dict[str, dict[str, list[tuple[str, Path]]]] = defaultdict(lambda: defaultdict(list))
    for file in filter(is_wanted, files):
        if found := fits.fullmatch(rest := file.relative_to(root).as_posix()):
            slots = found.groupdict()
            for start, end in sorted(map(found.span, slots), reverse=True):
                rest = f"{rest[:start]}*{rest[end:]}"
            episodes[rest][slots.get("camera", UNNAMED)].append((slots.get("frame", "0"), file))
    if not episodes:
        if "{" in pattern:
            raise UserError(
                f"{root / pattern} must fit whole videos' names, or pictures' with {FRAME_SLOT}."
            )
        return None
    kind = frame_folders if FRAME_SLOT in pattern else videos
    return kind.NAME, clips.sources(
        [{camera: _clip(frames) for camera, frames in views.items()} for views in episodes.values()]
    )


def _clip(frames: Sequence[tuple[str, Path]]) -> Clip:
    ordered = sorted(frames, key=lambda frame: numbering.value(frame[0]))
    return Clip(ordered[0][1].name, [file for _, file in ordered])


def _compiled(pattern: str) -> re.Pattern[str]:
    pieces = SLOT.split(pattern)
    slots = pieces[1::2]
    if set(slots) - set(SLOTS) or max(map(slots.count, (CAMERA_SLOT, FRAME_SLOT))) > 1:
        raise UserError(
            f"Cannot read the pattern {pattern}. It may hold * and {{episode}}, and "
            f"{CAMERA_SLOT} and {FRAME_SLOT} once each."
        )
    whole = "".join(SLOTS.get(piece, re.escape(piece)) for piece in pieces)
    # A closing `.*` is the suffix alone, so a camera's name may hold dots.
    return re.compile(whole.removesuffix(SLOTS["*"]) + r"\w+" if pattern.endswith(".*") else whole)
