"""Finds episodes in a tree of arrays, such as an HDF5 file or a Zarr store, by its structure."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.naming import natural_order
from subgoal_sac.datasets.readers import frame_arrays, names
from subgoal_sac.datasets.readers.frame_arrays import Stored
from subgoal_sac.datasets.sources import MAX_COLUMNS, UNNAMED, Source, View

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 2**30
ACTIONS = ("actions", "action")
REWARDS = ("rewards", "reward")
SUCCESS = ("success", "successes", "is_success", "successful")
# Ways to mark where episodes end, if all of them share each array.
ENDS = ("episode_ends",)
LENGTHS = ("episode_lengths", "traj_lengths", "ep_len")
NUMBERS = ("episode_index", "episode_idx", "episode_id", "episode")
LAST_STEPS = ("terminals", "terminal", "timeouts", "dones", "done", "is_last", "truncations")
# These hold values of another moment, or where the robot was only told to go.
NOT_OBSERVED = re.compile(r"(^|[/_.])(next|goals?|targets?|actions?)([/_.]|$)")
# The group that holds one of these is an episode.
CONTENTS = re.compile(
    r"(joint_|next_)?(actions?|states?|rewards?|obs|observations?|vision|images?|cameras?|rgb"
    r"|colou?rs?|depths?|infos?|meta)",
    re.IGNORECASE,
)

Opener = Callable[[], AbstractContextManager[Any]]  # gives the tree, to be indexed by key


@dataclass(frozen=True)
class StoredEpisode:
    """Its arrays can be read only while the tree is open; `source` opens it again when needed."""

    group: str
    arrays: Mapping[str, Stored]  # by whole key
    cameras: Mapping[str, str]  # each one's key
    span: range | None = None  # its rows, if it shares the arrays with other episodes

    def key(self, *choices: str) -> str:
        """The shallowest array with one of these names, or nothing."""
        keys = (key for key in self.arrays if key.rpartition("/")[2] in choices)
        return min(keys, key=lambda key: key.count("/"), default="")

    @property
    def states(self) -> str:
        """The key of the simulator's states. Some files hold a dummy there."""
        key = f"{self.group}/states"
        array = self.arrays.get(key)
        return key if array is not None and array.ndim == 2 and array.shape[1] > 1 else ""

    @property
    def timed(self) -> str:
        """The key of an array with a row for each frame, or nothing."""
        return next(iter(self.cameras.values()), "") or self.states or self.key(*ACTIONS)

    @property
    def tables(self) -> list[str]:
        """The keys of observed numbers with a row for each frame."""
        length = self.arrays[self.timed].shape[0]
        return [
            key
            for key, array in self.arrays.items()
            if array.dtype.kind == "f" and array.ndim in (1, 2) and array.shape[0] == length
            if math.prod(array.shape[1:]) <= MAX_COLUMNS
            if not NOT_OBSERVED.search(key.removeprefix(self.group))
        ]

    def rows(self, key: str) -> range:
        return self.span or range(self.arrays[key].shape[0])

    def values(self, key: str) -> Array:
        array = self.arrays[key]
        return table(array, self.rows(key)) if array.shape else np.asarray(array[()], float)


def episodes(path: Path, arrays: Mapping[str, Stored]) -> list[StoredEpisode]:
    """Those with frames, states or actions."""
    groups: dict[str, dict[str, Stored]] = defaultdict(dict)
    for key, array in arrays.items():
        groups[_group_of(key)][key] = array
    names_in_order = sorted(groups, key=natural_order)
    found = [
        StoredEpisode(name, groups[name], _cameras(name, groups[name])) for name in names_in_order
    ]
    found = [episode for episode in found if episode.timed]
    if not any(episode.cameras or episode.states for episode in found):
        largest = sorted(arrays, key=lambda key: -math.prod(arrays[key].shape))
        shapes = [f"{key} {list(arrays[key].shape)}" for key in largest]
        log.info("No array in %s holds frames. It has %s.", path, names.some(shapes) or "none")
    if len(found) == 1 and not names.NUMBERED_EPISODE.search(found[0].group):
        whole = StoredEpisode(found[0].group, arrays, found[0].cameras)
        return [StoredEpisode(whole.group, arrays, whole.cameras, span) for span in _spans(whole)]
    return found


def sources(path: Path, found: list[StoredEpisode], opener: Opener) -> list[Source]:
    read = []
    for index, (episode, failed) in enumerate(zip(found, _failures(found), strict=True)):
        views = {
            camera: View(
                partial(len, episode.rows(key)), partial(_frames, opener, key, episode.rows(key))
            )
            for camera, key in episode.cameras.items()
        }
        actions = episode.key(*ACTIONS)
        rows = episode.rows(episode.timed)
        place = f"episode {index}" if episode.span else episode.group.removeprefix("data/")
        steps = episode.rows(actions)[: len(rows) - 1] if actions else range(0)
        read.append(
            Source(
                f"{path}:{place}" if place else str(path),
                views,
                partial(joined, opener, [actions], steps) if actions else None,
                tables=partial(_tables, opener, episode.group, episode.tables, rows),
                rows=len(rows),
                failed=failed,
            )
        )
    return read


def table(array: Stored, rows: range) -> Array:
    if len(rows) * math.prod(array.shape[1:]) * array.dtype.itemsize > MAX_TABLE_BYTES:
        raise ValueError(f"{array.name} takes over {MAX_TABLE_BYTES >> 30} GiB")
    return np.asarray(array[rows.start : rows.stop], float)


def joined(opener: Opener, keys: list[str], rows: range) -> Array:
    """`[rows, columns]` of some arrays side by side."""
    with opener() as tree:
        return np.column_stack([table(tree[key], rows) for key in keys])


def _tables(opener: Opener, group: str, keys: list[str], rows: range) -> dict[str, Array]:
    """By their names within the episode."""
    with opener() as tree:
        found = {key.removeprefix(group).strip("/_"): table(tree[key], rows) for key in keys}
    return {name: values.reshape(len(rows), -1) for name, values in found.items()}


def _group_of(key: str) -> str:
    """The part of an array's key that names its episode."""
    parts = key.split("/")
    numbered = [at for at, part in enumerate(parts) if names.NUMBERED_EPISODE.search(part)]
    if numbered:
        last = list(names.NUMBERED_EPISODE.finditer(parts[numbered[-1]]))[-1]
        is_array = numbered[-1] == len(parts) - 1  # as in `demo_0_front`
        own = parts[-1][: last.end()] if is_array else parts[numbered[-1]]
        return "/".join([*parts[: numbered[-1]], own])
    if parts[-1].isdigit() and not any(map(CONTENTS.fullmatch, parts)):
        return key
    inner = (at for at, p in enumerate(parts) if CONTENTS.fullmatch(p) or names.is_camera(p))
    return "/".join(parts[: next(inner, -1)])


def _cameras(group: str, arrays: Mapping[str, Stored]) -> dict[str, str]:
    """Grey frames count only where there are no coloured ones."""
    inside = {key: key.removeprefix(group).strip("/_") for key in arrays}
    depths = {
        key: frame_arrays.channels(array)
        for key, array in arrays.items()
        if array.shape and not names.is_aside(inside[key])
        if not re.search(r"(^|[/_])(next|goal)[/_]", inside[key])
    }
    keys = [key for key, depth in depths.items() if depth == max(1, *depths.values())]
    short = [_camera(inside[key]) for key in keys]
    if len(set(short)) < len(short):
        short = [inside[key] for key in keys]
    return dict(zip(short, keys, strict=True))


def _camera(key: str) -> str:
    """`obs/sensor_data/base_camera/rgb` gives `base_camera`, and `obs/front_image` `front`."""
    parts = [re.sub("_(image|rgb)$", "", part) for part in key.split("/")]
    return next(filter(names.trimmed, reversed(parts)), parts[-1]) or UNNAMED


def _spans(whole: StoredEpisode) -> list[range | None]:
    """Where episodes lie in arrays that they share."""
    length = len(whole.rows(whole.timed))

    def column(*choices: str) -> Array:
        key = whole.key(*choices)
        values = whole.values(key).ravel() if key else np.zeros(0)
        return values if len(values) == length else np.zeros(length)

    if key := whole.key(*ENDS, *LENGTHS):
        marks = whole.values(key).ravel()
        ends = marks if whole.key(*ENDS) else np.cumsum(marks)
        if len(ends) and ends[-1] > length:
            raise ValueError(f"{key} reaches row {ends[-1]:.0f}, but {whole.timed} has {length}")
    else:
        last = np.any([column(name) for name in LAST_STEPS], axis=0)
        changes = np.diff(column(*NUMBERS)) != 0
        # A flag may stay up from a success to the episode's end.
        ends = 1 + np.flatnonzero(changes if changes.any() else last[:-1] & ~last[1:])
        if not len(ends):
            return [None]
        ends = np.append(ends, length)
    return [range(*pair) for pair in pairwise([0, *map(int, ends)]) if pair[0] < pair[1]]


def _failures(found: list[StoredEpisode]) -> list[bool]:
    """By a success label; or else by a sparse reward that others earned, and this one did not."""
    rewards = [e.values(key) if (key := e.key(*REWARDS)) else np.zeros(0) for e in found]
    levels = np.unique(np.concatenate([np.zeros(0), *(each.ravel() for each in rewards)]))
    return [
        not episode.values(key).any()
        if (key := episode.key(*SUCCESS))
        else len(levels) == 2 and own.size > 0 and bool(own.max() == levels[0])
        for episode, own in zip(found, rewards, strict=True)
    ]


def _frames(opener: Opener, key: str, rows: range) -> Iterator[Array]:
    with opener() as tree:
        yield from frame_arrays.frames(tree[key], rows)
