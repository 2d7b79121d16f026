"""All that a set's files hold which may be the robot's proprioception, laid out as the live one.

Names say too little to go by: one `state` may hold the hand, and then an object. So each run of
columns is a candidate, and `pose_check` chooses among them.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from subgoal_sac.core import tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.readers import names
from subgoal_sac.datasets.sources import Source, reading
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.robots.pose import WRIST
from subgoal_sac.robots.rotations import orientation

STATES = "the simulator's states"
# The arrays over which robomimic, and then LIBERO, spread one hand's pose.
HAND_ARRAYS = ("robot0_eef_pos,robot0_eef_quat,robot0_gripper_qpos", "ee_states,gripper_states")
PART = re.compile(r"([^\[]*)(?:\[(-?\d*):(-?\d*)\])?")  # of `env.proprio`
OPENING_SCALE = 10  # as in the robosuite adapter's proprioception


class Candidates(NamedTuple):
    readings: dict[str, Array]  # [demos, frames, readings] by where they come from
    lack: str = ""  # why there are none


def find_candidates(sources: Sequence[Source], times: Sequence[Array], pool: EnvPool) -> Candidates:
    """At each demo's frames `times`. Simulator states are the only one, where they can be set."""
    fault, task = "the files hold no proprioception", pool.settings.name
    if tasks.family(task).draws_states and all(source.states for source in sources):
        try:
            measured = [_measured(*each, pool) for each in zip(sources, times, strict=True)]
            return Candidates({STATES: np.stack(measured)})
        except UserError as error:
            fault = str(error)
    try:
        tables = _shared_tables(sources, times)
    except UserError as error:
        return Candidates({}, str(error))
    if not tables:
        return Candidates({}, fault)
    shapes = names.some([f"{name} has {table.shape[2]}" for name, table in tables.items()])
    for parts in filter(None, (*HAND_ARRAYS, pool.settings.proprio)):
        tables |= _joined(tables, parts)
    width = len(pool.first_proprio(0))
    found = dict(_windows(tables, width))
    if tasks.body(task) is tasks.Body.HAND_WITH_WRIST:
        found |= _hand_poses(tables, pool)
    return Candidates(found, f"no array has the robot's {width} readings ({shapes})")


def _measured(source: Source, times: Array, pool: EnvPool) -> Array:
    assert source.states
    with reading(source.name):
        states = source.states()
        return pool.proprio_at(replace(states, rows=states.rows[times]))


def _shared_tables(sources: Sequence[Source], times: Sequence[Array]) -> dict[str, Array]:
    """`[demos, frames, columns]` of each array that every demo has."""
    own = []
    for source, rows in zip(sources, times, strict=True):
        with reading(source.name):
            tables = source.tables() if source.tables else {}
            own.append({name: x[rows] for name, x in tables.items() if len(x) > rows[-1]})
    return {
        name: np.stack([each[name] for each in own])
        for name, first in own[0].items()
        if all(name in each and each[name].shape == first.shape for each in own)
    }


def _joined(tables: Mapping[str, Array], parts: str) -> dict[str, Array]:
    """The arrays that `parts` lists as `env.proprio` would, side by side, if all are there."""
    columns = []
    for match in map(PART.fullmatch, parts.split(",")):
        found = match and [x for name, x in tables.items() if _leaf(name) == _leaf(match[1])]
        if not (match and found):
            return {}
        columns.append(found[0][..., slice(*(int(n) if n else None for n in match.groups()[1:]))])
    return {parts: np.concatenate(columns, axis=2)}


def _leaf(name: str) -> str:
    return re.split("[/.]", name)[-1]


def _windows(tables: Mapping[str, Array], width: int) -> Iterator[tuple[str, Array]]:
    for name, table in tables.items():
        for first in range(table.shape[2] - width + 1):
            if np.isfinite(window := table[..., first : first + width]).all():
                whole = width == table.shape[2]
                yield name if whole else f"{name}[{first}:{first + width}]", window


def _hand_poses(tables: Mapping[str, Array], pool: EnvPool) -> dict[str, Array]:
    """From a position, an axis-angle or a quaternion, and finger joints, as robosuite records.

    That orientation is of the hand's body, and the live one is of its grip site.
    """
    site, body = (pool.first_proprio(0, kind) for kind in ("hand", "body_pose"))
    to_site = Rotation.from_rotvec(body[3:6]).as_matrix().T @ orientation(site[WRIST])
    found = {}
    for size, parse in (3, Rotation.from_rotvec), (4, Rotation.from_quat):
        for name, window in _windows(tables, len(body) - 3 + size):
            position, turn, fingers = np.split(window, [3, 3 + size], axis=2)
            if size == 3 or np.allclose(np.linalg.norm(turn, axis=2), 1, atol=0.01):
                rows = (parse(turn.reshape(-1, size)).as_matrix() @ to_site)[:, :2]
                opening = OPENING_SCALE * np.abs(fingers).sum(axis=2, keepdims=True)
                found[name] = np.dstack([position, rows.reshape(*turn.shape[:2], 6), opening])
    return found
