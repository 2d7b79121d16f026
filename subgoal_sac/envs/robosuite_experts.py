"""Scripted experts. They keep no state: each action follows from where things are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from subgoal_sac.records import Array

GAIN = 15.0  # action per metre
TURN_GAIN = 0.6  # action per radian
TOP_SPEED = 0.6
OPEN, CLOSE = -1, 1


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


def _grasp(env: Any, gripper: Any, cube: Any) -> Array:
    """Comes down a funnel, with the fingers turned to the cube's nearest faces."""
    data, site = env.sim.data, gripper.important_sites["grip_site"]
    gap = data.get_body_xpos(cube.root_body) - data.get_site_xpos(site)
    axes = data.get_body_xmat(cube.root_body), data.get_site_xmat(site)
    theirs, ours = (np.arctan2(matrix[1, 0], matrix[0, 0]) for matrix in axes)
    turn = (theirs - ours + np.pi / 4) % (np.pi / 2) - np.pi / 4
    if np.linalg.norm(gap) < 0.012:
        return _move(gap, CLOSE, turn)
    gap[2] += np.clip(2 * np.linalg.norm(gap[:2]) + 0.15 * abs(turn) - 0.02, -0.003, 0.08)
    return _move(gap, OPEN, turn)


def _move(offset: Array, grip: int, turn: float = 0.0) -> Array:
    motion = (GAIN * offset).clip(-TOP_SPEED, TOP_SPEED)
    return np.array([*motion, 0, 0, TURN_GAIN * turn, grip], np.float32)


EXPERTS: dict[str, Callable[[Any, Any], Array]] = {"Lift": lift, "Stack": stack}
