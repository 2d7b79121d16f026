"""Folders of numbered pictures, as AVDC and XIRL keep them, and of videos."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from subgoal_sac import tasks
from subgoal_sac.datasets.readers import media
from subgoal_sac.datasets.sources import UNNAMED, Source, View, reading
from subgoal_sac.errors import UserError
from subgoal_sac.records import Array

CAMERA_FOLDER = re.compile(r"corner\d?|(top|agent|front|side|bird)view|behindGripper|gripperPOV")


def frame_folders(root: Path, files: list[Path]) -> list[Source]:
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    return [
        _source(root, folder, partial(_count, pictures), partial(_frames, pictures))
        for folder, inside in by_folder.items()
        if (pictures := _sequence(inside))
    ]


def video(root: Path, path: Path) -> Source:
    return _source(root, path, partial(media.count_frames, path), partial(media.frames, path))


def _source(root: Path, path: Path, count: Callable[[], int], view: View) -> Source:
    """The folders above an episode may name its task and its camera."""
    names = [root.resolve().name, *path.relative_to(root).parts]
    task = next(filter(None, map(tasks.known_as, reversed(names))), "")
    camera = path.resolve().parent.name
    views = {camera if CAMERA_FOLDER.fullmatch(camera) else UNNAMED: view}
    return Source(str(path), count, views, task=task)


def _sequence(files: list[Path]) -> list[Path]:
    """The longest run of pictures whose names differ only in their numbers."""
    runs = defaultdict(list)
    for file in files:
        if file.suffix.lower() in media.PICTURES and re.search("[0-9]", file.stem):
            runs[re.sub("[0-9]+", "#", file.stem.casefold())].append(file)
    ranked: list[list[Path]] = [*sorted(runs.values(), key=len, reverse=True), [], []]
    longest, rival = ranked[:2]
    if len(longest) <= max(1, sum(map(media.is_video, files))):  # thumbnails
        return []
    if len(rival) == len(longest):
        raise UserError(
            f"{longest[0].parent} holds two sequences, such as {longest[0].name} and "
            f"{rival[0].name}. Give each its own folder."
        )
    return longest


def _count(pictures: list[Path]) -> int:
    for path in pictures:
        if not path.stat().st_size:
            raise UserError(f"Cannot read {path}: the file is empty")
    return len(pictures)


def _frames(pictures: list[Path]) -> Iterator[Array]:
    for path in pictures:
        with reading(path):
            frame = media.picture(path)
        yield frame
