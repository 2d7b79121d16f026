"""Demos as people make them: uneven, with pauses, and now and then in another order."""

from itertools import pairwise

import numpy as np
import pytest
from grasping import GRIPPER

from subgoal_sac.core.plans import Situation
from subgoal_sac.video_planner.demo_planner import DemoPlanner
from subgoal_sac.video_planner.prior import Prior
from subgoal_sac.video_planner.timeline import timeline

DURATION, BIN, OPEN, SHUT, HOLDING = 80, 2.0, 1, 0, 0.4


def fingers(poses):
    return 10 + 20 * poses[..., :2]


def demo(places, order, rng):
    """Puts two objects in a bin between them. A pose is across, up and the opening."""
    corners, lying = [([BIN, 1, OPEN], None)], np.c_[places, [0, 0]]
    for thing in order:
        at = places[thing]
        corners.append(([at, 1, OPEN], None))
        corners += [([at, 0, OPEN], None), ([at, 0, HOLDING], None)]
        corners += [([at, 1, HOLDING], thing), ([BIN, 1, HOLDING], thing), ([BIN, 1, OPEN], None)]
    poses, tracks = [], []
    for (before, _), (after, held) in pairwise(corners):
        shares = np.r_[np.linspace(0, 1, rng.integers(4, 12)), np.ones(8 * (rng.random() < 0.2))]
        for pose in before + shares[:, None] * np.subtract(after, before):
            if held is not None:
                lying[held] = pose[:2]
            poses.append(pose)
            tracks.append(fingers(lying))
            if pose[2] < OPEN:  # The hand hides what is between its fingers.
                tracks[-1][np.abs(lying - pose[:2]).max(1) < 0.1] = np.nan
    return np.array(poses), np.array(tracks)


@pytest.mark.parametrize("reversed_demos", [0, 2])
def test_each_object_is_grasped_once_where_it_lies_and_is_expected_in_the_bin(reversed_demos):
    rng, places = np.random.default_rng(0), np.array([0.7, 3.2])
    orders = [(1, 0)] * reversed_demos + [(0, 1)] * (20 - reversed_demos)
    demos = [demo(rng.uniform([0.2, 3], [1, 3.8]), order, rng) for order in orders]
    line = timeline(*zip(*demos, strict=True), GRIPPER, DURATION, 8, 0.1, fingers)
    course = line.paths, line.tracks, line.keyframes
    prior = Prior(*course, GRIPPER.scale, np.zeros(line.paths.shape[1])).without_outliers()
    keypoints = fingers(np.c_[places, [0, 0]])
    start = Situation(None, None, np.array([BIN, 1, 0]), np.zeros(3), keypoints, np.ones(2, bool))
    plan = DemoPlanner(prior, line.paths, line.paths).plan(start, rng).waypoints
    grasps = plan.poses[1:][np.diff((plan.poses[:, 2] > 0.5).astype(int)) == 1, :2]
    np.testing.assert_allclose(np.sort(grasps[:, 0]), places, atol=0.08)
    assert np.abs(grasps[:, 1]).max() < 0.15
    moved = plan.keypoints[DURATION - 1] - keypoints
    np.testing.assert_allclose(moved, 20 * np.c_[BIN - places, [1, 1]], atol=3)
