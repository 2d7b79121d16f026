"""LeRobot's dataset formats 2 and 3."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import dataset, parquet

from subgoal_sac.datasets.readers import media
from subgoal_sac.datasets.sources import Source, View, reading
from subgoal_sac.errors import UserError
from subgoal_sac.records import Array

INFO = Path("meta/info.json")

Row = dict[str, Any]


def read(path: Path) -> list[Source]:
    shelf = _Shelf(path.parents[1], json.loads(path.read_bytes()))
    return [shelf.source(row) for row in shelf.episodes]


class _Shelf:
    def __init__(self, root: Path, info: Row) -> None:
        self._root, self._info = root, info
        self._version = info["codebase_version"].removeprefix("v").partition(".")[0]
        if self._version not in ("2", "3"):
            raise ValueError(f"it is LeRobot {info['codebase_version']}; v2 and v3 can be read")
        self.episodes = sorted(self._read_episodes(), key=lambda row: row["episode_index"])
        kinds = {key: feature["dtype"] for key, feature in info["features"].items()}
        self._pictures = [key for key, kind in kinds.items() if kind == "image"]
        listed = [key for key, kind in kinds.items() if kind == "video"]
        # Users often download only some of the cameras.
        present = [key for key in listed if any(root.glob(f"videos/**/{key}"))]
        self._videos = present or listed

    def _read_episodes(self) -> Iterator[Row]:
        for path in (self._root / "meta").glob("episodes/*/[!.]*.parquet"):
            with reading(path):
                wanted = [n for n in parquet.read_schema(path).names if not n.startswith("stats/")]
                yield from parquet.read_table(path, columns=wanted).to_pylist()
        if self._version == "2":
            with reading(path := self._root / "meta/episodes.jsonl"):
                yield from map(json.loads, filter(bytes.strip, path.read_bytes().splitlines()))

    def source(self, row: Row) -> Source:
        views: dict[str, View] = {key: partial(self._film, row, key) for key in self._videos}
        views |= {key: partial(self._stills, row, key) for key in self._pictures}
        action = next((key for key in ("action", "actions") if key in self._info["features"]), "")
        return Source(
            f"{self._root}:episode {row['episode_index']}",
            partial(self._count, row),
            {re.sub(r"^observation\.(images\.)?", "", key): view for key, view in views.items()},
            partial(self._actions, row, action) if action else None,
            text=next(iter(row.get("tasks") or []), ""),
        )

    def _count(self, row: Row) -> int:
        for key in self._videos:
            self._locate(row, key)
        return int(row["length"])

    def _locate(self, row: Row, video: str = "") -> Path:
        setting, prefix = ("video_path", f"videos/{video}/") if video else ("data_path", "data/")
        template, index = self._info[setting], row["episode_index"]
        if self._version == "2":
            # Some writers put the episode's index where its chunk's belongs.
            template = template.replace("chunk-{episode_index", "chunk-{episode_chunk")
            slots = {"episode_index": index, "episode_chunk": index // self._info["chunks_size"]}
        else:
            slots = {slot: row[prefix + slot] for slot in ("chunk_index", "file_index")}
        path = self._root / template.format(video_key=video, **slots)
        if not path.is_file():
            raise UserError(
                f"{path} is missing. {setting} in {self._root / INFO} leads there: {template}"
            )
        return path

    def _film(self, row: Row, key: str) -> Iterator[Array]:
        path = self._locate(row, key)
        from_s = row.get(f"videos/{key}/from_timestamp", 0) - 0.5 / self._info["fps"]
        with reading(path):
            count = 0
            for frame in islice(media.frames(path, from_s), row["length"]):
                count += 1
                yield frame
            if count < row["length"]:
                raise ValueError(f"it ends after {count} of an episode's {row['length']} frames")

    def _stills(self, row: Row, key: str) -> Iterator[Array]:
        for cell in self._column(row, key):
            stored = io.BytesIO(cell["bytes"]) if cell["bytes"] else self._root / cell["path"]
            yield media.picture(stored)

    def _actions(self, row: Row, key: str) -> Array:
        return np.array(list(self._column(row, key)), float).reshape(row["length"], -1)[:-1]

    def _column(self, row: Row, key: str) -> Iterator[Any]:
        path, wanted = self._locate(row), dataset.field("episode_index") == row["episode_index"]
        with reading(path):
            for batch in dataset.dataset(path).to_batches([key], filter=wanted, batch_size=64):
                yield from batch[key].to_pylist()
