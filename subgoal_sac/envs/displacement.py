"""Makes a loose object of any MuJoCo model jump along its support, for `disturb=move_object`."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import mujoco
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError

DISTANCE = 0.06
DIRECTIONS = 36
WAYPOINTS = 12  # checked on the way, so that it passes through no wall
CLEARANCE = 0.003  # it is lifted by this much, so that resting on its support is no collision
SETTLE_S = 0.25
SETTLE_TOLERANCE = 0.005
STATE = mujoco.mjtState.mjSTATE_INTEGRATION

Allowed = Callable[[Array, Array], bool]  # from where to where, while it lies at the second


def robot_roots(model: mujoco.MjModel) -> Array:
    """The root of each tree of bodies that actuators or a mocap body drive."""
    kinds, driven = model.actuator_trntype, model.actuator_trnid[:, 0]
    joints = driven[kinds == mujoco.mjtTrn.mjTRN_JOINT]
    sites = driven[kinds == mujoco.mjtTrn.mjTRN_SITE]
    welds = (model.eq_type == mujoco.mjtEq.mjEQ_WELD) & (
        model.eq_objtype == mujoco.mjtObj.mjOBJ_BODY
    )
    pairs = np.c_[model.eq_obj1id, model.eq_obj2id][welds]
    led = pairs[(model.body_mocapid[pairs] >= 0).any(1)].ravel()
    bodies = np.r_[model.jnt_bodyid[joints], model.site_bodyid[sites], led]
    return np.unique(model.body_rootid[bodies[model.body_mocapid[bodies] < 0]])


def loose_bodies(model: mujoco.MjModel) -> list[int]:
    """Solid bodies with a free joint, or else with two slides. None is part of a robot."""
    solid = model.body_weldid[model.geom_bodyid[(model.geom_contype | model.geom_conaffinity) > 0]]
    passive = ~np.isin(model.body_rootid, robot_roots(model))
    for kind, count in (mujoco.mjtJoint.mjJNT_FREE, 1), (mujoco.mjtJoint.mjJNT_SLIDE, 2):
        joints = np.bincount(model.jnt_bodyid[model.jnt_type == kind], minlength=model.nbody)
        if found := [int(b) for b in np.flatnonzero(passive & (joints >= count)) if b in solid]:
            return found
    return []


def within(reach: float, model: mujoco.MjModel, data: mujoco.MjData, *path: Array) -> bool:
    """Whether a path ends within `reach` of a robot's base, or no farther than it began."""
    if not len(bases := data.xpos[robot_roots(model), :2]):
        return True
    before, after = (np.linalg.norm(bases - place[:2], axis=1).min() for place in path)
    return bool(after <= max(reach, before))


def displace(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    bodies: Sequence[int],
    rng: np.random.Generator,
    allowed: Allowed,
) -> None:
    """Moves the first of `bodies` that has room, in the first random direction that is sound."""
    angles = 2 * np.pi * (rng.permutation(DIRECTIONS) + rng.random()) / DIRECTIONS
    for body in bodies:
        loose = _Loose(model, data, body)
        for offset in DISTANCE * np.c_[np.cos(angles), np.sin(angles), 0 * angles]:
            if not (loose.has_room(offset) and loose.stays_supported(offset)):
                continue
            loose.put(data, offset)
            sound = allowed(loose.place, loose.place + offset)
            loose.put(data, offset * sound)  # the test may have stepped the simulator
            if sound:
                return
    raise UserError(
        f"move_object found no direction in which the object can go {100 * DISTANCE:g} cm, stay on "
        "its support and in reach, hit nothing and leave the task unsolved. Choose another task."
    )


class _Loose:
    """Tries a body's new places on a copy of the data."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, body: int) -> None:
        self._model, self._body, self._trial = model, body, copy.copy(data)
        self._state = np.empty(mujoco.mj_stateSize(model, STATE))
        mujoco.mj_getState(model, data, self._state, STATE)
        mujoco.mj_forward(model, self._trial)
        self.place = self._trial.xpos[body].copy()
        joints = np.flatnonzero(model.jnt_bodyid == body)
        if model.jnt_type[joints[0]] == mujoco.mjtJoint.mjJNT_FREE:
            self._addresses, self._axes = model.jnt_qposadr[joints[0]] + np.arange(3), np.eye(3)
        else:
            slides = joints[model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_SLIDE]
            self._addresses, self._axes = model.jnt_qposadr[slides], self._trial.xaxis[slides]
        parts = np.arange(model.nbody) == body
        for child in range(body + 1, model.nbody):  # a parent comes before its children
            parts[child] = parts[model.body_parentid[child]]
        self._own = parts[model.geom_bodyid]
        self._robot = np.isin(model.body_rootid[model.geom_bodyid], robot_roots(model))
        # One that has just landed is sunk into its support.
        sunk, pairs = -self._trial.contact.dist, self._pairs()
        support = (self._own[pairs].sum(1) == 1) & ~self._robot[pairs].any(1)
        self._lift = np.array([0, 0, CLEARANCE + sunk[support].max(initial=0)])
        self._resting = self._settled(np.zeros(3))

    def put(self, data: mujoco.MjData, offset: Array) -> None:
        """Sets the state as it was, but with the body at rest and moved by `offset`."""
        mujoco.mj_setState(self._model, data, self._state, STATE)
        data.qpos[self._addresses] += self._axes @ offset
        data.qvel[self._model.dof_bodyid == self._body] = 0
        mujoco.mj_forward(self._model, data)

    def has_room(self, offset: Array) -> bool:
        """It may pass the robot, as if it slipped from the fingers, but may not land in it."""
        for waypoint in range(WAYPOINTS, 0, -1):
            self.put(self._trial, offset * waypoint / WAYPOINTS + self._lift)
            contacts, pairs = self._trial.contact, self._pairs()
            hits = (self._own[pairs].sum(1) == 1) & (contacts.dist < 0)
            if len(self._axes) == 2:  # it cannot be lifted off what it slides on
                hits &= np.abs(contacts.frame[:, 2]) < 0.9
            if waypoint < WAYPOINTS:
                hits &= ~self._robot[pairs].any(1)
            if hits.any():
                return False
        return True

    def stays_supported(self, offset: Array) -> bool:
        """Left alone, it must come to rest as it would have where it was."""
        drift = self._settled(offset) - self._resting - offset
        return bool(np.linalg.norm(drift) < SETTLE_TOLERANCE)

    def _pairs(self) -> Array:
        return np.c_[self._trial.contact.geom1, self._trial.contact.geom2]

    def _settled(self, offset: Array) -> Array:
        with self._without_the_robot():
            self.put(self._trial, offset)
            mujoco.mj_step(self._model, self._trial, round(SETTLE_S / self._model.opt.timestep))
        return self._trial.xipos[self._body].copy()

    @contextmanager
    def _without_the_robot(self) -> Iterator[None]:
        masks = self._model.geom_contype, self._model.geom_conaffinity
        before = [mask.copy() for mask in masks]
        try:
            for mask in masks:
                mask[self._robot] = 0
            yield
        finally:
            for mask, values in zip(masks, before, strict=True):
                mask[:] = values
