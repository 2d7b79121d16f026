"""What a robot's random episodes show of it."""

from collections.abc import Sequence

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.tasks import Body
from subgoal_sac.robots.dynamics import DWELL, InverseDynamics, Trajectory
from subgoal_sac.robots.pose import WRIST, PoseMap
from subgoal_sac.robots.proprioception import find_pose
from subgoal_sac.robots.robot import Robot
from subgoal_sac.robots.rotation_search import find_rotations, mean_rotation, unbroken
from subgoal_sac.robots.rotations import orientation


def fit_pose_map(episodes: Sequence[Trajectory], body: Body) -> PoseMap:
    """A wrist's orientation comes as the first two rows of its rotation matrix."""
    proprio = [episode.poses for episode in episodes]
    pose_map = PoseMap.unscaled(proprio[0].shape[1])
    if body is Body.UNKNOWN:
        pose_map = find_rotations(episodes)
    elif body is Body.HAND_WITH_WRIST:
        starts = orientation(np.stack([each[0, WRIST] for each in proprio]))
        pose_map = pose_map._replace(wrist=mean_rotation(starts))
    return pose_map.standardising(np.concatenate(proprio))


def calibrate(episodes: Sequence[Trajectory], thumbnails: Array, body: Body, gripper: str) -> Robot:
    """`episodes` have raw proprioception, and `thumbnails` has a row for each of their frames."""
    pose_map, has_gripper = fit_pose_map(episodes, body), True
    pieces = unbroken(episodes, pose_map)
    if body is Body.UNKNOWN:
        weights, has_gripper = find_pose(pieces, thumbnails, gripper)
        pose_map = pose_map._replace(basis=weights @ pose_map.basis)
    scaled = [e._replace(poses=(e.poses - pose_map.mean) @ pose_map.basis.T) for e in pieces]
    dynamics = InverseDynamics.fit(scaled, has_gripper)
    return Robot(pose_map, dynamics if body is Body.UNKNOWN else dynamics._replace(dwell=DWELL))
