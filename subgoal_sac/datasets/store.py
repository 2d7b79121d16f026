"""Our own demo format: a folder with `demos.json` and one `.npz` file an episode."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac import storage
from subgoal_sac.errors import UserError, first_line
from subgoal_sac.records import Demo, EnvSettings

FORMAT_VERSION = 1
MANIFEST = "demos.json"
MAX_EPISODE_BYTES = 8 * 2**30


class DemoSet:
    """Reads episodes one at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / MANIFEST
        if not path.is_file():
            raise UserError(
                f"{folder} is not a demo set: it has no {MANIFEST}. "
                "Make one with `subgoal-sac record`."
            )
        try:
            manifest = json.loads(path.read_bytes())
            storage.check_format(path, manifest["format_version"], FORMAT_VERSION)
            self.env: dict[str, Any] = dict(manifest["env"])
            self.episodes = int(manifest["episodes"])
            self.attempts = int(manifest["attempts"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged: {first_line(error)}") from None

    @classmethod
    def create(cls, folder: Path, env: EnvSettings) -> "DemoSet":
        _write_manifest(folder, asdict(env), episodes=0, attempts=0)
        return cls(folder)

    def append(self, demo: Demo | None) -> None:
        """Counts an attempt, and keeps its episode if it succeeded."""
        if demo is not None:
            with storage.replacing(self._path(self.episodes)) as file:
                np.savez_compressed(file, **vars(demo))
            self.episodes += 1
        self.attempts += 1
        _write_manifest(self.folder, self.env, self.episodes, self.attempts)

    def __iter__(self) -> Iterator[Demo]:
        return (_read_episode(self._path(index)) for index in range(self.episodes))

    def _path(self, index: int) -> Path:
        return self.folder / f"episode_{index:05d}.npz"


def _write_manifest(folder: Path, env: dict[str, Any], episodes: int, attempts: int) -> None:
    manifest = {"format_version": FORMAT_VERSION, "env": env}
    counts = {"episodes": episodes, "attempts": attempts}
    storage.write_text(folder / MANIFEST, json.dumps(manifest | counts, indent=2) + "\n")


def _read_episode(path: Path) -> Demo:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_EPISODE_BYTES:
                raise ValueError(f"it unpacks to over {MAX_EPISODE_BYTES >> 30} GiB")
        with np.load(path) as arrays:
            frames = arrays["frames"]
            hand = arrays.get("hand", np.zeros((*frames.shape[:1], 0), np.float32))
            demo = Demo(frames, arrays["actions"], hand)
        if demo.frames.dtype != np.uint8 or demo.frames.shape[3:] != (3,) or len(demo.frames) < 2:
            raise ValueError("it needs two or more RGB uint8 frames")
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read the demo {path}: {first_line(error)}") from None
    return demo
