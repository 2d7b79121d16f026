"""Zarr stores, such as Diffusion Policy's replay buffers: folders, or `.zarr.zip` files."""

import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.readers import trees
from subgoal_sac.datasets.sources import Source, check_downloaded, reading

NAME, RANK = "Zarr", 40
MARKERS = (".zgroup", "zarr.json")  # of formats 2 and 3


def read(root: Path, files: Sequence[Path]) -> list[Source]:
    folders = dict.fromkeys(up for file in files for up in file.parents if up.is_relative_to(root))
    groups = {up for up in folders if any((up / marker).is_file() for marker in MARKERS)}
    stores = [up for up in folders if up in groups and groups.isdisjoint(up.parents)]
    stores += [file for file in files if file.name.lower().endswith(".zarr.zip")]
    if stores and not importlib.util.find_spec("zarr"):
        raise UserError(f"{stores[0]} needs the 'zarr' extra: pip install '.[zarr]'")
    for file in files:
        if not groups.isdisjoint(file.parents):
            check_downloaded(file)
    return [source for store in stores for source in _read(store)]


def _read(path: Path) -> list[Source]:
    with reading(path), _open(path) as group:
        arrays = {
            key: item for key, item in group.members(max_depth=None) if hasattr(item, "dtype")
        }
        found = trees.episodes(path, dict(sorted(arrays.items())))
        for key in {key for episode in found for key in episode.cameras.values()}:
            there, needed = arrays[key].nchunks_initialized, arrays[key].nchunks
            if there < needed:  # Zarr would give black frames for the others
                raise ValueError(f"{key} has only {there} of its {needed} chunks")
        return trees.sources(path, found, partial(_open, path))


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import zarr
    from zarr.storage import LocalStore, ZipStore

    with closing(LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path)) as store:
        yield zarr.open_group(store, mode="r")
