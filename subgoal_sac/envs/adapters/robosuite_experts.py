"""Scripted experts. They keep no state: each action follows from where things are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array

GAIN = 15.0  # action per metre
TURN_GAIN = 0.6  # action per radian
TOP_SPEED = 0.6
OPEN, CLOSE = -1, 1
CAN_GRIP = (0, 0, 0.02)  # from its centre
CAN_DROP = (
    -0.03,
    -0.05,
    0,
)  # from its compartment's centre, which is at the end of the arm's reach


def lift(env: Any, gripper: Any) -> Array:
    if env._check_grasp(gripper, env.cube):
        return _move(np.array([0, 0, 0.1]), CLOSE)
    return _grasp(env, gripper, env.cube)


def stack(env: Any, gripper: Any) -> Array:
    top, base = (env.sim.data.get_body_xpos(cube.root_body) for cube in (env.cubeA, env.cubeB))
    gap = base + np.array([0, 0, env.cubeA.size[2] + env.cubeB.size[2]]) - top
    apart = np.linalg.norm(gap[:2])
    if apart < 0.012 and abs(gap[2]) < 0.006:
        return _move(np.zeros(3), OPEN)
    if not env._check_grasp(gripper, env.cubeA):
        return _grasp(env, gripper, env.cubeA)
    if gap[2] > 0 and apart > 0.012:  # too low to pass over the base
        gap[:2] = 0
    return _move(gap + np.array([0, 0, min(0.04, 2 * apart) - 0.008]), CLOSE)


def can(env: Any, gripper: Any) -> Array:
    """Carries the can over the bins' walls, and lets go above its compartment."""
    thing = env.objects[env.object_id]
    place = env.sim.data.get_body_xpos(thing.root_body)
    gap = env.target_bin_placements[env.object_id] + CAN_DROP - place
    apart = np.linalg.norm(gap[:2])
    if apart < 0.04 and gap[2] > -0.11:
        return _let_go(env, gripper, thing)
    if not env._check_grasp(gripper, thing):
        return _approach(env, gripper, place + CAN_GRIP, 0.0)
    if gap[2] > -0.15 and apart > 0.04:
        gap[:2] = 0
    return _move(gap + np.array([0, 0, min(0.2, 0.08 + 3 * apart)]), CLOSE)


def square(env: Any, gripper: Any) -> Array:
    """Takes the nut by its handle, turns its hole square to the peg, and lowers it."""
    data, nut = env.sim.data, env.nuts[env.nut_id]
    gap = data.body_xpos[env.peg1_body_id] - data.get_body_xpos(nut.root_body)
    apart, heading = np.linalg.norm(gap[:2]), _heading(data.get_body_xmat(nut.root_body))
    if apart < 0.02 and gap[2] > -0.06:
        return _let_go(env, gripper, nut)
    hand = _heading(data.get_site_xmat(gripper.important_sites["grip_site"]))
    if not env._check_grasp(gripper, nut):
        handle = data.get_site_xpos(nut.important_sites["handle"])
        return _approach(env, gripper, handle, _turn(heading + np.pi / 2 - hand, np.pi))
    turn = _turn(-heading, np.pi / 2)
    if gap[2] > -0.125 and apart > 0.02:  # too low to pass over the peg
        gap[:2] = 0
    clearance = 0.14 if apart > 0.005 or abs(turn) > 0.05 else 0.0
    return _move(gap + np.array([0, 0, clearance * (gap[2] < -0.1 or apart > 0.02)]), CLOSE, turn)


def _grasp(env: Any, gripper: Any, cube: Any) -> Array:
    """With the fingers turned to the cube's nearest faces."""
    data, site = env.sim.data, gripper.important_sites["grip_site"]
    turn = _heading(data.get_body_xmat(cube.root_body)) - _heading(data.get_site_xmat(site))
    return _approach(env, gripper, data.get_body_xpos(cube.root_body), _turn(turn, np.pi / 2))


def _approach(env: Any, gripper: Any, point: Array, turn: float) -> Array:
    """Comes down a funnel, and closes the fingers at its tip."""
    gap = point - env.sim.data.get_site_xpos(gripper.important_sites["grip_site"])
    if np.linalg.norm(gap) < 0.012:
        return _move(gap, CLOSE, turn)
    gap[2] += np.clip(2 * np.linalg.norm(gap[:2]) + 0.15 * abs(turn) - 0.02, -0.003, 0.08)
    return _move(gap, OPEN, turn)


def _let_go(env: Any, gripper: Any, thing: Any) -> Array:
    """Success needs the hand to have left."""
    return _move(np.array([0, 0, 0 if env._check_grasp(gripper, thing) else 0.03]), OPEN)


def _heading(matrix: Array) -> float:
    return np.arctan2(matrix[1, 0], matrix[0, 0])


def _turn(angle: float, symmetry: float) -> float:
    """The shortest turn that does as well as `angle`."""
    return (angle + symmetry / 2) % symmetry - symmetry / 2


def _move(offset: Array, grip: int, turn: float = 0.0) -> Array:
    motion = (GAIN * offset).clip(-TOP_SPEED, TOP_SPEED)
    return np.array([*motion, 0, 0, TURN_GAIN * turn, grip], np.float32)


EXPERTS: dict[str, Callable[[Any, Any], Array]] = {
    "Lift": lift,
    "Stack": stack,
    "PickPlaceCan": can,
    "NutAssemblySquare": square,
}
