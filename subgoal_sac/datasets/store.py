"""Our own demo format: a folder with `demos.json` and one `.npz` file an episode."""

import json
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac import storage
from subgoal_sac.datasets.sources import Source, reading
from subgoal_sac.records import Array, Demo, EnvSettings

FORMAT_VERSION = 1
MANIFEST = "demos.json"
MAX_EPISODE_BYTES = 8 * 2**30


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with reading(path := folder / MANIFEST):
            manifest = json.loads(path.read_bytes())
            storage.check_format(path, manifest["format_version"], FORMAT_VERSION)
            self.env: dict[str, Any] = dict(manifest["env"])
            self.episodes = int(manifest["episodes"])
            self.attempts = int(manifest["attempts"])

    @classmethod
    def create(cls, folder: Path, env: EnvSettings) -> "Store":
        _write_manifest(folder, env.recorded(), episodes=0, attempts=0)
        return cls(folder)

    def append(self, demo: Demo | None) -> None:
        """Counts an attempt, and keeps its episode if it succeeded."""
        if demo is not None:
            arrays = {name: array for name, array in vars(demo).items() if array is not None}
            with storage.replacing(self.path(self.episodes)) as file:
                np.savez_compressed(file, **arrays)
            self.episodes += 1
        self.attempts += 1
        _write_manifest(self.folder, self.env, self.episodes, self.attempts)

    def path(self, index: int) -> Path:
        return self.folder / f"episode_{index:05d}.npz"


def read(manifest: Path) -> list[Source]:
    store = Store(manifest.parent)
    return [_source(store.path(index), store.env) for index in range(store.episodes)]


def _write_manifest(folder: Path, env: dict[str, Any], episodes: int, attempts: int) -> None:
    manifest = {"format_version": FORMAT_VERSION, "env": env}
    counts = {"episodes": episodes, "attempts": attempts}
    storage.write_text(folder / MANIFEST, json.dumps(manifest | counts, indent=2) + "\n")


def _source(path: Path, env: dict[str, Any]) -> Source:
    cameras = env["camera"].split(",")
    with reading(path), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_EPISODE_BYTES:
            raise ValueError(f"it unpacks to over {MAX_EPISODE_BYTES >> 30} GiB")
        stored = archive.namelist()
    return Source(
        str(path),
        lambda: len(_array(path, "frames")),
        {name: partial(_view, path, index, len(cameras)) for index, name in enumerate(cameras)},
        partial(_array, path, "actions") if "actions.npy" in stored else None,
        task=env["name"],
        low_dim=partial(_array, path, "low_dim") if "low_dim.npy" in stored else None,
    )


def _array(path: Path, name: str) -> Array:
    with np.load(path) as arrays:
        return arrays[name]


def _view(path: Path, index: int, cameras: int) -> Iterator[Array]:
    frames = _array(path, "frames")
    if frames.dtype != np.uint8 or frames.shape[3:] != (3,):
        raise ValueError("it needs RGB uint8 frames")
    yield from np.split(frames, cameras, axis=2)[index]
