"""Sorts clips into episodes and cameras, by one rule for videos and for pictures.

Clips whose names differ in one place only are twins. That place names the camera if its words say
so, or if twins are as long as each other and show different things. A clip whose name is
another's, with a word such as `stereo` or `copy` added, is no episode, and neither is depth or a
mask. Pictures win over videos beside them, unless they are only a few stills.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.images import square
from subgoal_sac.datasets.readers import clips, names
from subgoal_sac.datasets.readers.clips import CAMERA_SLOT, COLOUR_MODES, FRAME_SLOT, Clip
from subgoal_sac.datasets.sources import UNNAMED, Source

log = logging.getLogger(__name__)

LEROBOT_CAMERA = "observation.images."
SAMPLED_EPISODES = 8
SLACK_FRAMES = 2  # between cameras that were started one after the other
CHANGED_LEVEL, CHANGED_SHARE = 30, 0.3  # more change than this between first frames is a new view
FIELDS = re.compile(rf"((?:{names.NUMBERED_CAMERA}|[^\d/])*)({names.NUMBER}|/)", re.IGNORECASE)

Around = tuple[str, str]  # a name's text before a place, and after it
Views = dict[str, Clip]  # by the text at that place


class _Reading:
    """Takes one place in the names for the camera. `cut` splits a name round it."""

    def __init__(self, found: Sequence[Clip], cut: Callable[[str], tuple[str, str, str]]) -> None:
        self.episodes: dict[Around, Views] = defaultdict(dict)
        for clip in found:
            before, label, after = cut(clip.name)
            self.episodes[before, after][label] = clip
        self._twins = [views for views in self.episodes.values() if len(views) > 1]
        (self._before, self._after), self._first = max(
            self.episodes.items(), key=lambda episode: len(episode[1])
        )
        self._labels = list(_named(self._first, colour_only=False))

    def is_possible(self) -> bool:
        numbers_only = all(label.isdigit() for label in self._first) and not self.has_serials()
        return (
            2 <= len(self._first) <= names.MAX_CAMERAS
            and not any(map(self._names_episodes, self._labels))
            and not any(tasks.known_as(label) or names.is_failure(label) for label in self._first)
            and not self._names_tasks()
            # A name's only number counts episodes.
            and not (numbers_only and not _has_number(self._before + self._after))
        )

    def has_serials(self) -> bool:
        return names.are_serial_numbers(list(self._first))

    def is_worded(self) -> bool:
        """`cam_0` and `cam_1` alone may still be two episodes."""
        only_numbered = len({re.sub(r"\d", "", label) for label in self._labels}) == 1
        return self._has_camera_words() and (len(self._twins) > 1 or not only_numbered)

    @cached_property
    def lengths(self) -> set[int]:
        """Of some episodes, if twins are as long as each other; or else empty."""
        likely = self._follows_episode() or self.has_serials()
        if len(self._twins) < 2 and not (likely or self._has_camera_words()):
            return set()
        found = set()
        for views in self._twins[:SAMPLED_EPISODES]:
            counts = [clip.length for clip in views.values() if clip.length]
            if counts and np.ptp(counts) > SLACK_FRAMES * likely:
                return set()
            found.update(counts[:1])
        return found

    def looks_like_cameras(self) -> bool:
        if not self.lengths:
            return False
        if self._follows_episode() or len(self.lengths) > 2:  # too many equal lengths for chance
            return True
        if self.has_serials():
            return len(self._twins) > 1 or not self._begin_alike()
        return (len(self.lengths) > 1 or self._has_camera_words()) and not self._begin_alike()

    def report_doubt(self, root: Path) -> None:
        """For equally long twins that are not known to be cameras."""
        pair = " and ".join(clip.name for clip in list(self._first.values())[:2])
        cameras = self._pattern(CAMERA_SLOT)
        if not self._begin_alike():
            raise clips.ambiguous(
                root,
                f"{pair} are equally long, and show different things",
                {
                    "they are cameras of one episode": cameras,
                    "they are two episodes": self._pattern("{episode}"),
                },
            )
        log.warning(
            "Taking %s for two episodes, since they begin alike. If they are cameras of one, "
            "set demos.path to '%s.*'.",
            *(pair, root / cameras),
        )

    def _begin_alike(self) -> bool:
        for views in [self._first, *self._twins]:
            with suppress(UserError):  # a damaged pair leaves it to the next
                firsts = [square(next(clip.frames()), 32) for clip in list(views.values())[:2]]
                changed = np.ptp(firsts, axis=0).max(axis=2) > CHANGED_LEVEL
                return bool(changed.mean() < CHANGED_SHARE)
        return True

    def _follows_episode(self) -> bool:
        """As in `3/a` or `episode_3/0`. In `3/0`, either number may be the episode's."""
        is_word = not all(label.isdigit() for label in self._first)
        is_last = _has_number(self._before) and not _has_number(self._after)
        return is_last and (is_word or bool(names.NUMBERED_EPISODE.search(self._before)))

    def _has_camera_words(self) -> bool:
        places = all(names.is_camera(names.trimmed(label)) for label in self._first)
        declared = all(LEROBOT_CAMERA in label for label in self._first)
        return places or declared or any(map(names.mentions_camera, self._labels))

    def _names_tasks(self) -> bool:
        """Rollouts of several tasks are often equally long, since they share a time limit."""
        titles = {names.title(label) for label in self._first}
        return len(titles) > 1 and "" not in titles and not self._has_camera_words()

    def _names_episodes(self, label: str) -> bool:
        counted = label.isdigit() and not self._before.endswith("/")
        return bool(
            names.split_of(label)
            or re.fullmatch(names.DATE, label)
            or (counted and names.ends_with(self._before, names.EPISODE, names.BATCH))
            or any(map(names.BATCH.fullmatch, names.words(label)[:-1]))
        )

    def _pattern(self, slot: str) -> str:
        """A pattern of paths with `slot` at this place."""
        frame = f"_{FRAME_SLOT}" if FRAME_SLOT in next(iter(self._first)) else ""
        pattern = re.sub(r"\d+", "*", f"{self._before}{slot}{frame}{self._after}".rstrip("/"))
        return "/".join(part if "{" in part else "*" for part in pattern.split("/"))


def episodes(root: Path, found: Sequence[Clip]) -> list[Source]:
    # Of two files with one name, a GIF or a grey picture is the lesser.
    ranked = sorted(found, key=lambda c: c.files[0].suffix == ".gif" or c.mode not in COLOUR_MODES)
    best = {clip.name: clip for clip in reversed(ranked)}
    unique = [clip for clip in found if best[clip.name] is clip]
    readings = list(filter(_Reading.is_possible, _readings(unique)))
    for test in (_Reading.is_worded, _Reading.looks_like_cameras):
        if reading := next(filter(test, readings), None):
            return clips.sources([_named(views) for views in reading.episodes.values()])
    if doubtful := next((reading for reading in readings if reading.lengths), None):
        doubtful.report_doubt(root)
    cameras = [_lone_camera(root, clip) for clip in unique]
    if len(set(cameras)) > 1:  # `left` and `right` may be kinds of episode
        cameras = [name if names.mentions_camera(name) else UNNAMED for name in cameras]
    return clips.sources([{camera: clip} for camera, clip in zip(cameras, unique, strict=True)])


def _readings(found: Sequence[Clip]) -> Iterator[_Reading]:
    """First all that follows an episode's number, then each field from the last."""
    if found:
        yield _Reading(found, _cut_after_episode)
        if (by_name := _Reading(found, _cut_at_name)).has_serials():  # these may span fields
            yield by_name
        for at in reversed(range(max(len(_fields(clip.name)) for clip in found))):
            yield _Reading(found, partial(_cut_at_field, at))


def _cut_after_episode(name: str) -> tuple[str, str, str]:
    end = max((number.end() for number in names.NUMBERED_EPISODE.finditer(name)), default=len(name))
    return name[:end], name[end:], ""


def _cut_at_name(name: str) -> tuple[str, str, str]:
    folder, slash, own = name.rpartition("/")
    return folder + slash, own, ""


def _cut_at_field(at: int, name: str) -> tuple[str, str, str]:
    fields = _fields(name)
    return "".join(fields[:at]), "".join(fields[at : at + 1]), "".join(fields[at + 1 :])


def _fields(name: str) -> list[str]:
    """Text at the even places, and a number or a slash at the odd ones."""
    return [field for pair in FIELDS.findall(f"{name}/") for field in pair]


def _has_number(text: str) -> bool:
    return any(field != "/" for field in _fields(text)[1::2])


def _named(views: Views, colour_only: bool = True) -> Views:
    """Names each camera by the words that its twins lack. Grey beside colour is depth or a mask."""
    shared = set.intersection(*(set(names.words(label)) for label in views))
    spare = [word for word in shared if not names.is_camera_word(word)] if len(views) > 1 else []
    if colour_only:
        views = {label: c for label, c in views.items() if c.mode in COLOUR_MODES} or views
    short = [names.trimmed(label, spare) or names.trimmed(label) or UNNAMED for label in views]
    if len(set(short)) < len(short):
        short = [label.replace(FRAME_SLOT, "").strip("/_-. ") or UNNAMED for label in views]
    return dict(zip(short, views.values(), strict=True))


def _lone_camera(root: Path, clip: Clip) -> str:
    """The camera that a clip without twins names, in its path or in the folders above the set."""
    above = [part for part in root.resolve().parts[-2:] if names.mentions_camera(part)]
    texts = map(names.trimmed, reversed([*above, *_fields(clip.name)[::2]]))
    camera = next(filter(names.is_camera, texts), UNNAMED)
    # `cam_0` to `cam_19` were not found to be cameras, so their numbers count episodes.
    return re.sub(r"(?i)(cam|camera|view)[-_ ]?\d+$", r"\1", camera)
