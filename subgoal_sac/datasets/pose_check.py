"""Which recorded values are the live robot's own pose, in its units and its frame.

They are judged by the live robot. A reading of the videos ranks them, and counts against one only
where it is clear. Distances are in standard deviations of each reading during warm-up.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.perception.homography import correlation
from subgoal_sac.robots.pose import OTHER_UNIT
from subgoal_sac.robots.robot import Robot

START_MARGIN = 0.15  # under 2 cm for a robosuite hand; a larger shift would spoil a grasp
GRIPPER_MARGIN = 0.5  # since recorders differ in how long they let the fingers settle
ON_TIME = 0.25  # of the demos must begin at a start. The others may be late.
FIXED_START = 0.5  # the spread of starts below which they alone tell the hand from an object
CLEAR = 0.6  # On Push-T, the videos' correlation was 0.74 with the hand and 0.41 with the block.
MAX_BIAS = 1.0


class Verdict(NamedTuple):
    name: str  # of the likeliest candidate
    fault: str  # empty if it can be used


def check_candidates(
    candidates: Mapping[str, Array], starts: Array, seen: Array, robot: Robot, promised: bool
) -> Verdict:
    """`candidates` are raw `[demos, frames, readings]`, and `starts` the live `[starts, readings]`.

    `seen` holds the poses that are read off the same frames. If the user has `promised` that the
    files hold the pose, it need not bear that out.
    """
    assert robot.dynamics
    arm, live, ranked = robot.dynamics.arm > 0, robot.pose_map(starts).astype(float), []
    margins = np.where(arm, START_MARGIN, GRIPPER_MARGIN) + live.std(0) / 2
    # A velocity or an offset begins at zero too.
    fixed = live[:, arm].std(0).max() < FIXED_START and np.median(starts, 0).round(2).any()
    for name, readings in candidates.items():
        with np.errstate(over="ignore"):  # Other units may be too large for half precision.
            poses = np.nan_to_num(robot.pose_map(readings)).astype(float)
        beyond = np.maximum(live.min(0) - poses[:, 0], poses[:, 0] - live.max(0))
        match = np.array([*map(correlation, _motion(poses).T[arm], _motion(seen).T[arm])])
        if np.mean((beyond <= margins).all(1)) < ON_TIME:
            theirs, ours = _shown(np.median(readings[:, 0], 0)), _shown(np.median(starts, 0))
            fault = f"begins at {theirs}, and the live robot at {ours}"
        elif (large := robot.pose_map.too_large(readings)).any():
            fault = f"reaches {readings[large][0]:.3g}, far beyond the live robot's range"
        elif np.ptp(poses[..., arm], axis=1).max() < 1 / OTHER_UNIT:
            fault = "hardly moves, by the live robot's scale"
        else:
            fault = _contradiction(poses[..., arm], seen[..., arm], bool(fixed))
        if not (fault or fixed or promised) and match.max() < CLEAR:
            fault = "may be an object's, since the videos do not show that it follows the robot"
        ranked.append((bool(fault), -match.mean(), Verdict(name, fault)))
    return min(ranked)[-1]


def _motion(poses: Array) -> Array:
    """`[all frames, pose]`, less each demo's mean."""
    return np.concatenate(poses - poses.mean(axis=1, keepdims=True))


def _contradiction(poses: Array, seen: Array, fixed_start: bool) -> str:
    """A poor reading agrees with nothing. A good one agrees with a wrong frame that is mended."""
    theirs, ours = _motion(poses), _motion(seen)
    # The concordance of each two motions, which is 1 only if their sizes agree too.
    agree = 2 * ours.T @ theirs / (np.add.outer((ours**2).sum(0), (theirs**2).sum(0)) + 1e-9)
    mended = (np.abs(agree) > CLEAR) & (np.diag(agree)[:, None] < CLEAR / 2)
    if (mended & mended.T).any():
        return "has an axis reversed, or two swapped, against the robot in the videos"
    shifts = np.abs((poses - seen).mean((0, 1)))[np.diag(agree) > CLEAR]
    if not fixed_start and (shifts > MAX_BIAS).any():
        return "is shifted from the robot in the videos"
    return ""


def _shown(readings: Array) -> str:
    return f"[{', '.join(f'{value:.3g}' for value in readings.round(3))}]"
