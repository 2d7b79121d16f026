"""Our own demo format: a folder with `demos.json` and one `.npz` file an episode."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.core import storage
from subgoal_sac.core.records import Demo, EnvSettings
from subgoal_sac.datasets.sources import reading

FORMAT_VERSION = 1
MANIFEST = "demos.json"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with reading(path := folder / MANIFEST):
            manifest = json.loads(path.read_bytes())
            storage.check_format(path, manifest["format_version"], FORMAT_VERSION)
            self.env = _migrated(manifest["env"])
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


def _migrated(env: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases left out two settings at their defaults, and added two marks."""
    kept = {key: x for key, x in dict(env).items() if key not in ("stock_starts", "fine_meshes")}
    return {"kwargs": "{}", "fit": "crop"} | kept


def _write_manifest(folder: Path, env: dict[str, Any], episodes: int, attempts: int) -> None:
    manifest = {"format_version": FORMAT_VERSION, "env": env}
    counts = {"episodes": episodes, "attempts": attempts}
    storage.write_text(folder / MANIFEST, json.dumps(manifest | counts, indent=2) + "\n")
