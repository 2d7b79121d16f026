"""Our own recordings, which `datasets.store` writes."""

import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.sources import MAX_EPISODE_BYTES, Source, View, unless_damaged
from subgoal_sac.datasets.store import MANIFEST, Store

NAME, RANK = "subgoal-sac", 10


def read(root: Path, files: Sequence[Path]) -> list[Source]:
    stores = [Store(path.parent) for path in files if path.name == MANIFEST]
    if stores and not any(store.episodes for store in stores):
        raise UserError(f"{root} holds no episodes.")
    return [
        source
        for store in stores
        for index in range(store.episodes)
        for source in unless_damaged(store.path(index), partial(_sources, env=store.env))
    ]


def _sources(path: Path, env: dict[str, Any]) -> Iterator[Source]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_EPISODE_BYTES:
            raise ValueError(f"it unpacks to over {MAX_EPISODE_BYTES >> 30} GiB")
        stored, cameras, task = archive.namelist(), env["camera"].split(","), env["name"]
    yield Source(
        str(path),
        {
            name: View(partial(_count, path), partial(_frames, path, index, len(cameras)))
            for index, name in enumerate(cameras)
        },
        partial(_array, path, "actions") if "actions.npy" in stored else None,
        low_dim=partial(_array, path, "low_dim") if "low_dim.npy" in stored else None,
        task=task,
    )


def _array(path: Path, name: str) -> Array:
    with np.load(path) as arrays:
        return arrays[name]


def _count(path: Path) -> int:
    with zipfile.ZipFile(path) as archive, archive.open("frames.npy") as file:
        np.lib.format.read_magic(file)
        return np.lib.format.read_array_header_1_0(file)[0][0]


def _frames(path: Path, index: int, cameras: int) -> Iterator[Array]:
    frames = _array(path, "frames")
    if frames.dtype != np.uint8 or frames.shape[3:] != (3,):
        raise ValueError("it needs RGB uint8 frames")
    yield from np.split(frames, cameras, axis=2)[index]
