"""Finds the episodes at a path, whatever its format."""

import importlib
import logging
import os
import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.naming import natural_order
from subgoal_sac.datasets.readers import formats, names, patterns, user_reader
from subgoal_sac.datasets.sources import Source

log = logging.getLogger(__name__)

UNFINISHED = (".part", ".partial", ".crdownload", ".incomplete")
FOREIGN = {
    ".tfrecord": "RLDS (TFRecord)",
    ".mcap": "MCAP",
    ".bag": "ROS bags",
    ".db3": "ROS 2 bags",
}


def find_episodes(path: Path, reader: str = "") -> tuple[str, list[Source]]:
    """The format's name, and all episodes at a file, a folder or a pattern of paths."""
    root, pattern = patterns.split(path)
    if not root.exists():
        raise UserError(f"There are no demos at {path}: it does not exist.")
    if reader:
        return reader, user_reader.read(reader, path)
    files = _files_under(root) if root.is_dir() else [root]
    if unfinished := [file for file in files if file.suffix in UNFINISHED]:
        log.warning("Left out unfinished downloads: %s.", names.some(unfinished))
    if pattern:
        files = patterns.matching(root, pattern, files)
    kind, sources = patterns.read(root, pattern, files) or _read(root, files)
    if not sources:
        suffixes = {file.suffix.lower().partition("-")[0] for file in files} - {""}
        kinds = [FOREIGN[each] for each in FOREIGN if each in suffixes] or sorted(suffixes)
        unread = f" Its files are {names.some(kinds)}." if kinds else ""
        raise UserError(
            f"There are no demos at {path} in a format that can be read.{unread} "
            "Give an HDF5 file, a Zarr store, a video, or a folder of those, of numbered images, "
            "from LeRobot or from `subgoal-sac record`. For any other, set demos.reader."
        )
    return kind, _labelled(root, sources)


def _formats() -> list[ModuleType]:
    found = pkgutil.iter_modules(formats.__path__, f"{formats.__name__}.")
    return sorted((importlib.import_module(each.name) for each in found), key=lambda m: m.RANK)


def _read(root: Path, files: Sequence[Path]) -> tuple[str, list[Source]]:
    """The richest format wins, unless its episodes show nothing and files beside it do."""
    frameless: tuple[str, list[Source]] = "", []
    damage = ""
    for module in _formats():
        sources = module.read(root, files)
        if any(source.views or source.states for source in sources):
            if frameless[1]:
                reason = damage or f"The {frameless[0]} data has no frames."
                log.warning("Reading the %s. %s", module.NAME, reason)
            return module.NAME, sources
        if sources and not frameless[1]:
            frameless = module.NAME, sources
        damage = damage or next((source.damage for source in sources if source.damage), "")
    if damage:
        raise UserError(damage)
    return frameless


def _labelled(root: Path, sources: Sequence[Source]) -> list[Source]:
    """Adds what an episode's path says of its task, its split and its outcome."""
    labelled, top = [], root.resolve().name
    all_failed = names.is_failure(top) if root.is_file() else bool(names.FAILURE.fullmatch(top))
    for source in sources:
        parts = names.parts(source.name.removeprefix(str(root)))
        split = frozenset(filter(None, map(names.split_of, parts)))
        named = filter(None, map(tasks.known_as, [*reversed(parts), top]))
        titles = filter(None, map(names.title, [*reversed(parts), top]))
        labelled.append(
            replace(
                source,
                task=source.task or next(named, ""),
                title=next(titles, ""),
                failed=source.failed or all_failed or any(map(names.is_failure, parts)),
                splits=split if split and source.splits is None else source.splits,
            )
        )
    return labelled


def _files_under(root: Path) -> list[Path]:
    files, visited = [], set()
    for folder, inner, found in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in visited:  # links can form a loop
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__MACOSX")))
        files += [Path(folder, name) for name in found if not name.startswith(".")]
    return sorted(files, key=lambda file: [natural_order(part) for part in file.parts])
