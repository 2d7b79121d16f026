"""What a robot's random episodes show of it."""

import logging
from collections.abc import Sequence

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.robots.dynamics import DWELL, InverseDynamics, Trajectory
from subgoal_sac.robots.pose import WRIST, PoseMap, find_angles, orientation
from subgoal_sac.robots.readings import pose_readings

log = logging.getLogger(__name__)


def fit_pose_map(episodes: Sequence[Trajectory], one_hand: bool) -> PoseMap:
    """`one_hand` has a position, two rows of any wrist's rotation matrix, and a gripper."""
    readings = [episode.poses for episode in episodes]
    pose_map = PoseMap.unscaled(readings[0].shape[1])
    if not one_hand:
        pose_map = pose_map._replace(angles=find_angles(readings))
    elif readings[0][0, WRIST].size:
        left, _, right = np.linalg.svd(orientation(np.mean([r[0, WRIST] for r in readings], 0)))
        pose_map = pose_map._replace(wrist=left @ right)
    return pose_map.standardising(np.concatenate(readings))


def calibrate(
    episodes: Sequence[Trajectory], thumbnails: Array, one_hand: bool, gripper: str
) -> tuple[PoseMap, InverseDynamics]:
    """`episodes` have raw readings, and `thumbnails` has a row for each of their frames."""
    pose_map, has_gripper = fit_pose_map(episodes, one_hand), True
    if not one_hand:
        unwrapped = [each._replace(poses=pose_map.continuous(each.poses)) for each in episodes]
        weights, has_gripper = pose_readings(unwrapped, thumbnails, gripper)
        pose_map = pose_map._replace(basis=weights @ pose_map.basis)
    scaled = [each._replace(poses=pose_map(each.poses).astype(float)) for each in episodes]
    dynamics = InverseDynamics.fit(scaled, has_gripper)
    if one_hand:
        return pose_map, dynamics._replace(dwell=DWELL)
    log.info(
        "The pose has %d values, %s a gripper (env.gripper). Actions are %s.",
        len(dynamics.reach),
        "the last of them" if has_gripper else "without",
        "targets" if dynamics.absolute else "velocities or deltas",
    )
    return pose_map, dynamics
