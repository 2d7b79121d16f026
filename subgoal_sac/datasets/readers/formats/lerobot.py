"""LeRobot's dataset formats 2 and 3."""

import io
import json
import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import dataset, parquet

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.readers import media, names, trees
from subgoal_sac.datasets.sources import (
    MAX_COLUMNS,
    Source,
    View,
    check_downloaded,
    is_lfs_pointer,
    reading,
    unless_damaged,
)

log = logging.getLogger(__name__)

NAME, RANK = "LeRobot", 20
INFO = Path("meta/info.json")
SHARED_VIDEO = re.compile(r"/chunk-\d+/file-\d+\.mp4$")
SUCCESS_COLUMNS = ("next.success", "success", "is_success")

Row = dict[str, Any]


def read(root: Path, files: Sequence[Path]) -> list[Source]:
    infos = [path for path in files if path.parts[-2:] == INFO.parts]
    sources = [source for path in infos for source in unless_damaged(path, _read)]
    if sources and all(source.damage for source in sources):
        raise UserError(sources[0].damage)  # its videos must not be read as loose ones
    shared = [path for path in files if SHARED_VIDEO.search(path.absolute().as_posix())]
    if shared and not sources:
        raise UserError(
            f"{shared[0]} holds many of LeRobot's episodes, and only {INFO} tells them apart. "
            "Give the folder that holds meta/, and download that if it is missing."
        )
    return sources


def _read(info: Path) -> list[Source]:
    return _Dataset(info.parents[1], json.loads(info.read_bytes())).sources()


class _Dataset:
    def __init__(self, root: Path, info: Row) -> None:
        self._root, self._info = root, info
        self._version = info["codebase_version"].removeprefix("v").partition(".")[0]
        if self._version not in ("2", "3"):
            raise ValueError(f"it is LeRobot {info['codebase_version']}; v2 and v3 can be read")
        kinds = {key: f["dtype"] for key, f in info["features"].items() if not _is_aside(key, f)}
        self._pictures = [key for key, kind in kinds.items() if kind == "image"]
        listed = [key for key, kind in kinds.items() if kind == "video"]
        # Users often download only some of the cameras.
        present = [key for key in listed if any(root.glob(f"videos/**/{key}"))]
        self._videos = present or listed
        self._action = next((key for key in ("action", "actions") if key in kinds), "")
        self._observed = [
            key
            for key, kind in kinds.items()
            if kind.startswith("float") and not trees.NOT_OBSERVED.search(key)
            if math.prod(info["features"][key].get("shape") or [1]) <= MAX_COLUMNS
        ]

    def sources(self) -> list[Source]:
        """The episodes that were downloaded."""
        listed, sources = self._read_episodes()
        if not (rows := sorted(listed, key=lambda row: row["episode_index"])) and not sources:
            raise ValueError("the folder meta/ lists no episodes")
        failed, damage = self._outcomes(rows)
        missing = []
        for row in rows:
            source = self._source(row, row["episode_index"] in failed)
            if damage and (fault := damage.get(self._path(row))):
                source = replace(source, damage=fault)
            if source.views or not (self._videos or self._pictures):
                sources.append(source)
            else:
                missing.append(row)
        if missing:
            try:
                self._locate(missing[0], *self._videos[:1])
            except UserError as error:
                if len(missing) == len(rows):
                    raise
                share = f"{len(missing)} of {len(rows)}"
                log.warning("Left out %s episodes that are not downloaded. %s", share, error)
        if (total := self._info.get("total_episodes", 0)) > len(rows):
            log.warning("%s lists only %d of %d episodes.", self._root / "meta", len(rows), total)
        return sources

    def _read_episodes(self) -> tuple[list[Row], list[Source]]:
        """The rows, and a source for each fault. A recorder that is killed cuts its last entry."""
        rows: list[Row] = []

        def add_table(path: Path) -> list[Source]:
            wanted = [n for n in parquet.read_schema(path).names if not n.startswith("stats/")]
            rows.extend(parquet.read_table(path, columns=wanted).to_pylist())
            return []

        def add_lines(path: Path) -> list[Source]:
            for line in filter(bytes.strip, path.read_bytes().splitlines()):
                rows.append(json.loads(line))
            return []

        tables = sorted((self._root / "meta").glob("episodes/*/[!.]*.parquet"))
        faults = [fault for path in tables for fault in unless_damaged(path, add_table)]
        if self._version == "2":
            faults += unless_damaged(self._root / "meta/episodes.jsonl", add_lines)
        return rows, faults

    def _outcomes(self, rows: Sequence[Row]) -> tuple[set[int], dict[Path, str]]:
        """The episodes that failed, and the fault of each table that cannot tell."""
        outcomes: dict[int, bool] = {}
        damage = {}
        for key in [key for key in SUCCESS_COLUMNS if key in self._info["features"]][:1]:
            for path in filter(_is_there, {self._path(row) for row in rows}):
                try:
                    with reading(path):
                        table = parquet.read_table(path, columns=["episode_index", key])
                except UserError as error:
                    damage[path] = str(error)
                    continue
                for index, flag in zip(*table.to_pydict().values(), strict=True):
                    outcomes[index] = outcomes.get(index, False) or bool(np.any(flag))
        return {index for index, solved in outcomes.items() if not solved}, damage

    def _source(self, row: Row, failed: bool) -> Source:
        streams = {k: self._video for k in self._videos if _is_there(self._path(row, k))}
        streams |= {k: self._stills for k in self._pictures if _is_there(self._path(row))}
        return Source(
            f"{self._root}:episode {row['episode_index']}",
            {
                re.sub(r"^observation\.(images\.)?", "", key): View(
                    partial(int, row["length"]), partial(frames, row, key)
                )
                for key, frames in streams.items()
            },
            partial(self._actions, row, self._action) if self._action else None,
            tables=partial(self._tables, row),
            rows=row["length"],
            text=next(iter(row.get("tasks") or []), ""),
            failed=failed,
            splits=self._splits(row["episode_index"]),
        )

    def _splits(self, index: int) -> frozenset[str] | None:
        """A lone `train` range is often stale, and would tell nothing."""
        splits = self._info.get("splits") or {}
        if len(splits) < 2:
            return None
        spans = {name: range(*map(int, span.split(":"))) for name, span in splits.items()}
        return frozenset(name for name, span in spans.items() if index in span)

    def _path(self, row: Row, video: str = "") -> Path:
        template, index = self._info["video_path" if video else "data_path"], row["episode_index"]
        if self._version == "2":
            # Some writers put the episode's index where its chunk's belongs.
            template = template.replace("chunk-{episode_index", "chunk-{episode_chunk")
            slots = {"episode_index": index, "episode_chunk": index // self._info["chunks_size"]}
        else:
            prefix = f"videos/{video}/" if video else "data/"
            slots = {slot: row[prefix + slot] for slot in ("chunk_index", "file_index")}
        return self._root / template.format(video_key=video, **slots)

    def _locate(self, row: Row, video: str = "") -> Path:
        check_downloaded(path := self._path(row, video))
        if not path.is_file():
            setting = "video_path" if video else "data_path"
            raise UserError(
                f"{path} is missing. {setting} in {self._root / INFO} leads there: "
                f"{self._info[setting]}"
            )
        return path

    def _video(self, row: Row, key: str) -> Iterator[Array]:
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
        return self._numbers(row, key)[:-1]

    def _tables(self, row: Row) -> dict[str, Array]:
        return {key: self._numbers(row, key) for key in self._observed}

    def _numbers(self, row: Row, key: str) -> Array:
        return np.array(list(self._column(row, key)), float).reshape(row["length"], -1)

    def _column(self, row: Row, key: str) -> Iterator[Any]:
        path, wanted = self._locate(row), dataset.field("episode_index") == row["episode_index"]
        with reading(path):
            for batch in dataset.dataset(path).to_batches([key], filter=wanted, batch_size=64):
                yield from batch[key].to_pylist()


def _is_there(path: Path) -> bool:
    return path.is_file() and not is_lfs_pointer(path)


def _is_aside(key: str, feature: Row) -> bool:
    """LeRobot's versions keep the mark of a depth map in different places."""
    places = feature, feature.get("info") or {}, feature.get("video_info") or {}
    marks = (place.get(mark) for place in places for mark in ("is_depth_map", "video.is_depth_map"))
    return names.is_aside(key) or any(marks)
