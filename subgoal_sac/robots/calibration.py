"""What a robot's random episodes show of it."""

import logging
from collections.abc import Sequence

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.tasks import Body
from subgoal_sac.robots.dynamics import DWELL, InverseDynamics, Trajectory
from subgoal_sac.robots.pose import WRIST, PoseMap, find_angles, orientation
from subgoal_sac.robots.proprioception import find_pose
from subgoal_sac.robots.robot import Robot

log = logging.getLogger(__name__)


def fit_pose_map(episodes: Sequence[Trajectory], body: Body) -> PoseMap:
    """A wrist's orientation comes as the first two rows of its rotation matrix."""
    proprio = [episode.poses for episode in episodes]
    pose_map = PoseMap.unscaled(proprio[0].shape[1])
    if body is Body.UNKNOWN:
        pose_map = pose_map._replace(angles=find_angles(proprio))
    elif body is Body.HAND_WITH_WRIST:
        left, _, right = np.linalg.svd(orientation(np.mean([r[0, WRIST] for r in proprio], 0)))
        pose_map = pose_map._replace(wrist=left @ right)
    return pose_map.standardising(np.concatenate(proprio))


def calibrate(episodes: Sequence[Trajectory], thumbnails: Array, body: Body, gripper: str) -> Robot:
    """`episodes` have raw proprioception, and `thumbnails` has a row for each of their frames."""
    pose_map, has_gripper = fit_pose_map(episodes, body), True
    if body is Body.UNKNOWN:
        unwrapped = [each._replace(poses=pose_map.continuous(each.poses)) for each in episodes]
        weights, has_gripper = find_pose(unwrapped, thumbnails, gripper)
        pose_map = pose_map._replace(basis=weights @ pose_map.basis)
    scaled = [each._replace(poses=pose_map(each.poses).astype(float)) for each in episodes]
    dynamics = InverseDynamics.fit(scaled, has_gripper)
    if body is not Body.UNKNOWN:
        return Robot(pose_map, dynamics._replace(dwell=DWELL))
    log.info(
        "The pose has %d values, %s a gripper (env.gripper). Actions are %s.",
        len(dynamics.reach),
        "the last of them" if has_gripper else "without",
        "targets" if dynamics.absolute else "velocities or deltas",
    )
    return Robot(pose_map, dynamics)
