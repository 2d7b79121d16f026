"""Which recorded values are the live robot's own pose, in its units and its frame.

They must begin where the live robot does, and move as the robot in the videos does. Distances are
in standard deviations of each reading during warm-up.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.datasets.likeness import correlation
from subgoal_sac.robots.pose import POSITION
from subgoal_sac.robots.robot import Robot

START_MARGIN = 0.15  # under 2 cm for a robosuite hand; a larger shift would spoil a grasp
GRIPPER_MARGIN = 0.5  # since recorders differ in how long they let the fingers settle
ON_TIME = 0.25  # of the demos must begin at a start. The others may be late.
# After warm-up the pose reader is rough. Its poses had a correlation of 0.74 with the true ones on
# human demos of both Lift and Push-T, and of 0.41 with Push-T's block.
LEAST_CORRELATION = 0.6
TRAVEL = (0.6, 2.4)  # times the reader's, which falls short in new places. True poses had 1.1.
MAX_BIAS = 1.0
# A hand's position and orientation at a fixed start already show the units and the frame. The
# videos need then only roughly agree: on NutAssemblySquare, far from warm-up, true poses had 0.51.
FIXED_START, LEAST_CORRELATION_FROM_IT = 0.5, 0.3


class Verdict(NamedTuple):
    name: str  # of the likeliest candidate
    fault: str  # empty if it can be used


def check_candidates(
    candidates: Mapping[str, Array], starts: Array, seen: Array, robot: Robot
) -> Verdict:
    """`candidates` are raw `[demos, frames, readings]`, and `starts` the live `[starts, readings]`.

    `seen` holds the poses that the pose reader finds in the same frames.
    """
    assert robot.dynamics
    arm, live, ranked = robot.dynamics.arm > 0, robot.pose_map(starts).astype(float), []
    margins = np.where(arm, START_MARGIN, GRIPPER_MARGIN) + live.std(0) / 2
    # The reader can hardly tell a wrist's tilt, so a hand's motion is judged by its position.
    judged = POSITION if robot.pose_map.wrist.size else arm
    fixed = bool(robot.pose_map.wrist.size and live[:, POSITION].std(0).max() < FIXED_START)
    for name, readings in candidates.items():
        with np.errstate(over="ignore"):  # Other units may be too large for half precision.
            poses = np.nan_to_num(robot.pose_map(readings)).astype(float)
        beyond = np.maximum(live.min(0) - poses[:, 0], poses[:, 0] - live.max(0))
        match, fault = _against_videos(poses[..., judged], seen[..., judged], fixed)
        if np.mean((beyond <= margins).all(1)) < ON_TIME:
            theirs, ours = _shown(np.median(readings[:, 0], 0)), _shown(np.median(starts, 0))
            fault = f"begins at {theirs}, and the live robot at {ours}"
        ranked.append((bool(fault), -match, Verdict(name, fault)))
    return min(ranked)[-1]


def _against_videos(poses: Array, seen: Array, fixed_start: bool) -> tuple[float, str]:
    """The correlation of their motions, and what is wrong, if anything is."""
    theirs, ours = (each - each.mean(axis=1, keepdims=True) for each in (poses, seen))
    travel = np.linalg.norm(theirs) / (np.linalg.norm(ours) + 1e-9)
    match = correlation(theirs, ours)
    if fixed_start and match >= LEAST_CORRELATION_FROM_IT:
        return match, ""
    if match < LEAST_CORRELATION:
        return match, f"does not move as the robot in the videos does (correlation {match:.2f})"
    if not TRAVEL[0] <= travel <= TRAVEL[1]:
        return match, f"moves {travel:.2g} times as far as the robot in the videos"
    if np.sqrt(np.square((poses - seen).mean((0, 1))).mean()) > MAX_BIAS:
        return match, "is shifted from the robot in the videos"
    return match, ""


def _shown(readings: Array) -> str:
    return f"[{', '.join(f'{value:.3g}' for value in readings.round(3))}]"
