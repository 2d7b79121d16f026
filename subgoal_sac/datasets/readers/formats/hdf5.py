"""HDF5 files of any layout. `trees` finds the episodes; here are the conventions it cannot see."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from subgoal_sac.core import tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.records import States
from subgoal_sac.datasets.actions import are_poses
from subgoal_sac.datasets.readers import frame_arrays, trees
from subgoal_sac.datasets.sources import Source, View, unless_damaged

NAME, RANK = "HDF5", 30
SUFFIXES = (".hdf5", ".h5", ".hdf")
ABSOLUTE_CONTROL = re.compile(r'"control_delta":\s*false|"input_type":\s*"absolute"')
# Stored cameras' names, and the live simulator's for the same.
LIBERO_CAMERAS = {"eye_in_hand": "robot0_eye_in_hand"}
ROBOTWIN_CAMERAS = {
    "cam_head": "head_camera",
    "cam_left_wrist": "left_camera",
    "cam_right_wrist": "right_camera",
}
ROBOTWIN_VIDEO = re.compile(r"observation/\w+_camera/rgb|vision/\w+/colors")
ROBOTWIN_TRUE_RGB = b"XPL-RGB1"  # a JPEG comment
ROBOTWIN_JOINTS = "joint_action/vector"
ROBOTWIN_ACTIONS = [
    f"action/{side}_{part}_joint_states" for side in ("left", "right") for part in ("arm", "ee")
]


def read(root: Path, files: Sequence[Path]) -> list[Source]:
    paths = [path for path in files if path.suffix.lower() in SUFFIXES]
    return [source for path in paths for source in unless_damaged(path, _read)]


def _read(path: Path) -> Iterator[Source]:
    with _open(path) as file:
        yield from _episodes(path, file)


def _episodes(path: Path, file: h5py.File) -> Iterator[Source]:
    items = dict(_arrays(file))
    for key in [key for key, item in items.items() if item is None]:
        damage = f"Cannot read {path}: {key} is a link to something that is missing"
        yield Source(f"{path}:{key}", {}, damage=damage)
    found = trees.episodes(path, {key: item for key, item in items.items() if item is not None})
    masks = {name: set(map(_text, mask[()])) for name, mask in _masks(file)}
    for episode, source in zip(
        found, trees.sources(path, found, partial(_open, path)), strict=True
    ):
        group = file.get(episode.group or "/", file)
        if labels := [group.attrs[key] for key in trees.SUCCESS if key in group.attrs]:
            source = replace(source, failed=_text(labels[0]).lower() in ("false", "0", "0.0"))
        if masks:
            own = episode.group.rpartition("/")[2]
            source = replace(source, splits=frozenset(m for m in masks if own in masks[m]))
        if any(map(ROBOTWIN_VIDEO.fullmatch, episode.cameras.values())):
            yield _robotwin(path, episode, source)
        else:
            yield _robomimic(path, episode, source, group.parent.attrs)


def _robomimic(path: Path, episode: trees.StoredEpisode, source: Source, attributes: Any) -> Source:
    """Adds what robomimic, MimicGen, LIBERO and robosuite keep beside the frames."""
    header = {key: _text(value) for key, value in attributes.items()}
    settings = header.get("env_args") or header.get("env_info") or "{}"
    views = {LIBERO_CAMERAS.get(name, name): view for name, view in source.views.items()}
    libero = "problem_info" in header or bool(episode.key("agentview_rgb"))
    after = libero and _observes_after_acting(episode, "problem_info" in header)
    if header.get("macros_image_convention", "opengl" if libero else "") == "opengl":
        views = {name: replace(v, frames=partial(_upright, v.frames)) for name, v in views.items()}
    absolute = ABSOLUTE_CONTROL.search(settings) or (settings != "{}" and _holds_poses(episode))
    actions = None if absolute else source.actions
    if actions and after:
        actions = _table(path, [episode.key(*trees.ACTIONS)], range(1, source.rows))
    drawable = episode.states and not episode.span
    return replace(
        source,
        views=views,
        actions=actions,
        states=partial(_states, path, episode.group, source.name, after) if drawable else None,
        task=tasks.known_as(header.get("env") or json.loads(settings).get("env_name", "")),
        text="".join(json.loads(header.get("problem_info", "{}")).get("language_instruction", "")),
        bddl=Path(header.get("bddl_file_name", "")).stem,
    )


def _observes_after_acting(episode: trees.StoredEpisode, has_header: bool) -> bool:
    """LIBERO's own files do. OpenVLA's regenerated ones, which have no header, do not.

    Both store the state before each action, with the arm's joints after its time.
    """
    if not (episode.states and (key := episode.key("joint_states"))):
        return has_header
    seen = episode.values(key)
    joints = episode.values(episode.states)[:, 1 : 1 + seen.shape[-1]]
    if seen.shape != joints.shape:
        return has_header
    before, after = (np.abs(seen[:-1] - rows).sum() for rows in (joints[:-1], joints[1:]))
    return bool(2 * after < before or (has_header and not 2 * before < after))


def _holds_poses(episode: trees.StoredEpisode) -> bool:
    """Diffusion Policy's `*_abs.hdf5` files keep the controller's settings of their originals."""
    actions, hand = episode.key(*trees.ACTIONS), episode.key("robot0_eef_pos")
    return bool(actions) and are_poses(
        episode.values(actions), episode.values(hand) if hand else None
    )


def _robotwin(path: Path, episode: trees.StoredEpisode, source: Source) -> Source:
    actions = source.actions
    if ROBOTWIN_JOINTS in episode.arrays:  # the joints in the next frame are the action
        actions = _table(path, [ROBOTWIN_JOINTS], range(1, source.rows))
    elif set(ROBOTWIN_ACTIONS) <= set(episode.arrays):
        actions = _table(path, ROBOTWIN_ACTIONS, range(source.rows - 1))
    views = {}
    for name, view in source.views.items():
        video = episode.arrays[episode.cameras[name]]
        # Without the comment, RGB was handed to an encoder that expects BGR.
        swapped = video.ndim < 3 and ROBOTWIN_TRUE_RGB not in frame_arrays.packed(video, 0)
        frames = partial(_swapped, view.frames) if swapped else view.frames
        views[ROBOTWIN_CAMERAS.get(name, name)] = View(view.count, frames)
    return replace(source, views=views, actions=actions)


def _open(path: Path) -> h5py.File:
    return h5py.File(path, locking=False)


def _arrays(group: h5py.Group, prefix: str = "") -> Iterator[tuple[str, h5py.Dataset | None]]:
    """Unlike `visititems`, it follows links, with which files are often merged. They may break."""
    for name, item in group.items():
        if item is None:
            yield prefix + name, None
        elif isinstance(item, h5py.Group):
            yield from _arrays(item, f"{prefix}{name}/")
        elif isinstance(item, h5py.Dataset) and item.shape is not None:
            yield prefix + name, item


def _masks(file: h5py.File) -> list[tuple[str, h5py.Dataset]]:
    """robomimic's lists of demos' names."""
    masks = _arrays(file["mask"]) if isinstance(file.get("mask"), h5py.Group) else []
    return [(name, mask) for name, mask in masks if mask is not None and mask.ndim == 1]


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _table(path: Path, keys: list[str], rows: range) -> Callable[[], Array]:
    return partial(trees.joined, partial(_open, path), keys, rows)


def _states(path: Path, key: str, name: str, one_later: bool) -> States:
    with _open(path) as file:
        rows = trees.table(states := file[f"{key}/states"], range(len(states)))
        scene = _text(file[key].attrs.get("model_file", ""))
    later = np.minimum(np.arange(len(rows)) + one_later, len(rows) - 1)
    return States(name, rows[later], scene if scene.lstrip().startswith("<") else "")


def _upright(frames: Callable[[], Iterator[Array]]) -> Iterator[Array]:
    return (frame[::-1] for frame in frames())


def _swapped(frames: Callable[[], Iterator[Array]]) -> Iterator[Array]:
    return (frame[..., ::-1] for frame in frames())
