"""What a robot's random episodes show of it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.tasks import Body
from subgoal_sac.robots.dynamics import DWELL, InverseDynamics, Trajectory
from subgoal_sac.robots.pose import LEAST_SPREAD, WRIST, PoseMap
from subgoal_sac.robots.proprioception import DRIVEN, driven_by_actions, find_pose
from subgoal_sac.robots.robot import Robot
from subgoal_sac.robots.rotation_search import find_rotations, mean_rotation, unbroken
from subgoal_sac.robots.rotations import TURN, orientation

UNLIKELY = 1e-4  # the chance that a start lies to one side of `PoseMap.starts`


def fit_pose_map(episodes: Sequence[Trajectory], body: Body) -> PoseMap:
    """A wrist's orientation comes as the first two rows of its rotation matrix."""
    proprio = [episode.poses for episode in episodes]
    turns = np.full(proprio[0].shape[1], np.nan)
    pose_map = PoseMap.unscaled(len(turns))._replace(turns=turns)
    if body is Body.UNKNOWN:
        pose_map = find_rotations(episodes)
    elif body is Body.HAND_WITH_WRIST:
        starts = orientation(np.stack([each[0, WRIST] for each in proprio]))
        turns[WRIST] = TURN
        pose_map = pose_map._replace(wrist=mean_rotation(starts), turns=turns)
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
    dwell = dynamics.dwell if body is Body.UNKNOWN else DWELL
    return Robot(with_units(pose_map, episodes), dynamics._replace(dwell=dwell))


def with_units(pose_map: PoseMap, episodes: Sequence[Trajectory]) -> PoseMap:
    """Keeps the sizes that readings have, by which `PoseMap.check` knows other units."""
    readings = np.concatenate([episode.poses for episode in episodes])
    used = [pose_map.sources[i].start for i in np.flatnonzero(pose_map.basis.any(0))]
    largest = np.full(readings.shape[1], np.inf)
    largest[used] = np.abs(readings[:, used]).max(0).clip(LEAST_SPREAD)
    largest[np.isfinite(pose_map.turns)] = np.inf

    # Student's prediction interval. A start that may be near zero says nothing of its unit.
    firsts, count = np.abs([episode.poses[0] for episode in episodes]), len(episodes)
    usual, spread = firsts.mean(0), firsts.std(0) * np.sqrt((count + 1) / max(count - 1, 1))
    margin = -stdtrit(count - 1, UNLIKELY) * spread + LEAST_SPREAD * usual
    telling = usual > 2 * margin + LEAST_SPREAD
    starts = np.where(telling, [usual - margin, usual + margin], np.nan)

    pieces = [e._replace(poses=e.poses @ pose_map.basis.T) for e in unbroken(episodes, pose_map)]
    steps = np.abs(np.concatenate([np.diff(piece.poses, axis=0) for piece in pieces]))
    strides = np.where(driven_by_actions(pieces) > DRIVEN, steps.max(0), np.inf)
    return pose_map._replace(largest=largest, starts=starts, strides=strides)
