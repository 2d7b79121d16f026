"""The HDF5 layouts of robomimic, MimicGen, LIBERO, raw robosuite recordings and RoboTwin."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from subgoal_sac import tasks
from subgoal_sac.datasets.readers import media
from subgoal_sac.datasets.sources import Source, check_size
from subgoal_sac.naming import natural_order
from subgoal_sac.records import Array, States

SUFFIXES = (".hdf5", ".h5")
MAX_TABLE_BYTES = 2**30
BLOCK_BYTES = 2**26
ABSOLUTE_CONTROL = re.compile(r'"control_delta":\s*false|"input_type":\s*"absolute"')


def read(path: Path) -> list[Source]:
    with h5py.File(path, locking=False) as file:
        if "observation" in file:
            return [_robotwin(path, file)]
        if "data" not in file:
            raise ValueError("it has neither robomimic's `data` nor RoboTwin's `observation`")
        data = file["data"]
        demos = [data[name] for name in sorted(data, key=natural_order)]
        header = {key: _text(value) for key, value in data.attrs.items()}
        return [_robomimic(path, demo, header) for demo in demos if isinstance(demo, h5py.Group)]


def _robomimic(path: Path, demo: h5py.Group, header: dict[str, str]) -> Source:
    name = f"{path}:{demo.name.removeprefix('/data/')}"
    settings = header.get("env_args") or header.get("env_info") or "{}"
    pictures = {key: item for key, item in demo.get("obs", {}).items() if _is_film(key, item)}
    for item in pictures.values():
        check_size(*item.shape[1:3])
    has_states = getattr(demo.get("states"), "ndim", 0) == 2 and demo["states"].shape[1] > 1
    timed = [*pictures.values(), *([demo["states"]] if has_states else []), demo.get("actions", ())]
    # LIBERO stores the picture that follows each action, and as OpenGL gives it.
    libero = "problem_info" in header or "agentview_rgb" in pictures
    flipped = header.get("macros_image_convention", "opengl" if libero else "") == "opengl"
    has_actions = "actions" in demo and not ABSOLUTE_CONTROL.search(settings)
    kept = slice(int(libero), len(timed[0]) - 1 + libero)
    return Source(
        name,
        partial(int, len(timed[0])),
        {_camera(k): partial(_frames, path, item.name, flipped) for k, item in pictures.items()},
        partial(_table, path, f"{demo.name}/actions", kept) if has_actions else None,
        partial(_states, path, demo.name, name, libero) if has_states else None,
        tasks.known_as(header.get("env") or json.loads(settings).get("env_name", "")),
        "".join(json.loads(header.get("problem_info", "{}")).get("language_instruction", "")),
    )


def _robotwin(path: Path, file: h5py.File) -> Source:
    films = {name: group["rgb"] for name, group in file["observation"].items() if "rgb" in group}
    targets = "joint_action/vector"  # the joints in the next frame are the action
    return Source(
        str(path),
        partial(int, min(map(len, films.values()), default=0)),
        {name: partial(_jpegs, path, film.name) for name, film in films.items()},
        partial(_table, path, targets, slice(1, None)) if targets in file else None,
    )


def _is_film(key: str, item: Any) -> bool:
    return (
        getattr(item, "ndim", 0) == 4
        and item.dtype == np.uint8
        and item.shape[3] in (1, 3, 4)
        and not re.search("depth|segmentation", key)
    )


def _camera(key: str) -> str:
    return re.sub("^eye_in_hand", "robot0_eye_in_hand", re.sub("_(image|rgb)$", "", key))


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _table(path: Path, key: str, rows: slice = slice(None)) -> Array:
    with h5py.File(path, locking=False) as file:
        if file[key].nbytes > MAX_TABLE_BYTES:
            raise ValueError(f"{key} takes over {MAX_TABLE_BYTES >> 30} GiB")
        return np.asarray(file[key][rows], float)


def _states(path: Path, key: str, name: str, one_later: bool) -> States:
    rows = _table(path, f"{key}/states")
    with h5py.File(path, locking=False) as file:
        scene = _text(file[key].attrs.get("model_file", ""))
    later = np.minimum(np.arange(len(rows)) + one_later, len(rows) - 1)
    return States(name, rows[later], scene if scene.lstrip().startswith("<") else "")


def _frames(path: Path, key: str, flipped: bool) -> Iterator[Array]:
    with h5py.File(path, locking=False) as file:
        film = file[key]
        step = max(1, BLOCK_BYTES * len(film) // film.nbytes)  # a compressed chunk spans frames
        colours = [0, 0, 0] if film.shape[3] == 1 else slice(3)
        for first in range(0, len(film), step):
            yield from film[first : first + step][:, :: -1 if flipped else 1, :, colours]


def _jpegs(path: Path, key: str) -> Iterator[Array]:
    with h5py.File(path, locking=False) as file:
        for encoded in file[key]:  # RoboTwin hands RGB to an encoder that expects BGR
            yield media.picture(io.BytesIO(bytes(encoded)))[..., ::-1]
