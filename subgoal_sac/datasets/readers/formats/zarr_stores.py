"""Zarr stores, such as Diffusion Policy's replay buffers: folders, or `.zarr.zip` files."""

import importlib.util
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.readers import trees
from subgoal_sac.datasets.sources import Source, check_downloaded, unless_damaged

NAME, RANK = "Zarr", 40
MARKERS = (".zgroup", "zarr.json")  # of formats 2 and 3


def read(root: Path, files: Sequence[Path]) -> list[Source]:
    folders = dict.fromkeys(up for file in files for up in file.parents if up.is_relative_to(root))
    groups = {up for up in folders if any((up / marker).is_file() for marker in MARKERS)}
    stores = [up for up in folders if up in groups and groups.isdisjoint(up.parents)]
    stores += [file for file in files if file.name.lower().endswith(".zarr.zip")]
    if stores and not importlib.util.find_spec("zarr"):
        raise UserError(f"{stores[0]} needs the 'zarr' extra: pip install '.[zarr]'")
    return [source for store in stores for source in unless_damaged(store, _read)]


def _read(path: Path) -> Iterator[Source]:
    for file in path.rglob("*"):
        check_downloaded(file)
    with _naming_codecs(path), _open(path) as group:
        arrays = {
            key: item for key, item in group.members(max_depth=None) if hasattr(item, "dtype")
        }
        found = trees.episodes(path, dict(sorted(arrays.items())))
        sources = trees.sources(path, found, partial(_open, path))
        keys = {key for episode in found for key in episode.cameras.values()}
        lost = {key: _lost_rows(path, key, arrays[key]) for key in keys}
        for episode, source in zip(found, sources, strict=True):
            gaps = [k for k in episode.cameras.values() if not lost[k].isdisjoint(episode.rows(k))]
            damage = f"Cannot read {source.name}: {gaps[0]} lacks some chunks" if gaps else ""
            yield replace(source, damage=damage)


def _lost_rows(path: Path, key: str, array: Any) -> set[int]:
    """The rows in chunks that are missing, for which Zarr would give black frames."""
    if array.nchunks_initialized >= array.nchunks:
        return set()
    folder = (path if path.is_dir() else zipfile.Path(path)) / key
    chunk = array.shards or array.chunks
    grid = [math.ceil(whole / part) for whole, part in zip(array.shape, chunk, strict=True)]
    lost = {
        place[0]
        for place in np.ndindex(*grid)
        if not (folder / array.metadata.encode_chunk_key(place)).exists()
    }
    return {index * chunk[0] + row for index in lost for row in range(chunk[0])}


@contextmanager
def _naming_codecs(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if codec := re.search(r"imagecodecs_\w+", str(error)):
            raise UserError(
                f"The frames in {path} are packed with {codec[0]}. To read them: "
                "pip install imagecodecs-numcodecs"
            ) from None
        raise


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import zarr
    from zarr.storage import LocalStore, ZipStore

    with closing(LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path)) as store:
        yield zarr.open_group(store, mode="r")
