"""Finds the episodes at a path, whatever its format."""

import os
from pathlib import Path

from subgoal_sac.datasets import store
from subgoal_sac.datasets.readers import folders, hdf5, lerobot, media
from subgoal_sac.datasets.sources import Source, reading
from subgoal_sac.errors import UserError
from subgoal_sac.naming import natural_order


def find_episodes(path: Path) -> tuple[str, list[Source]]:
    """The format's name and the episodes. A richer format wins over files beside it."""
    if not path.exists():
        raise UserError(f"There are no demos at {path}: it does not exist.")
    files = _files_under(path) if path.is_dir() else [path]
    formats = {
        "subgoal-sac": (store.read, [f for f in files if f.name == store.MANIFEST]),
        "LeRobot": (lerobot.read, [f for f in files if f.parts[-2:] == lerobot.INFO.parts]),
        "HDF5": (hdf5.read, [f for f in files if f.suffix.lower() in hdf5.SUFFIXES]),
    }
    for name, (read, found) in formats.items():
        episodes = []
        for file in found:
            with reading(file):
                episodes += read(file)
        if episodes:
            return name, episodes
        if found:
            raise UserError(f"{path} holds no episodes.")
    if episodes := folders.frame_folders(path, files):
        return "frame folders", episodes
    if episodes := [folders.video(path, file) for file in files if media.is_video(file)]:
        return "videos", episodes
    raise UserError(
        f"There are no demos at {path}. Give an HDF5 file, a video, or a folder of those, of "
        "numbered images, from LeRobot or from `subgoal-sac record`."
    )


def _files_under(root: Path) -> list[Path]:
    files, visited = [], set()
    for folder, inner, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in visited:  # links can form a loop
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__MACOSX")))
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(files, key=lambda file: [natural_order(part) for part in file.parts])
