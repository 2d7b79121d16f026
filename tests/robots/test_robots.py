"""What warm-up and calibration find out about a robot, each against a known answer."""

from itertools import pairwise

import numpy as np
import pytest
from grasping import GRIPPER, grasp
from scipy.spatial.transform import Rotation

from subgoal_sac.config import Config
from subgoal_sac.core.arrays import interpolate
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.tasks import Body
from subgoal_sac.robots import random_actions
from subgoal_sac.robots.calibration import calibrate, fit_pose_map
from subgoal_sac.robots.dynamics import Trajectory
from subgoal_sac.robots.pose import PoseMap
from subgoal_sac.robots.proprioception import find_pose
from subgoal_sac.robots.rotation_search import find_rotations


@pytest.mark.parametrize("degrees", [23, 150])
@pytest.mark.parametrize("axis", [*np.eye(3), np.array([0.6, 0, -0.8])])
def test_a_wrists_pose_is_its_turn_about_the_worlds_axes(axis, degrees):
    start, turn = Rotation.from_euler("xyz", [3.0, 0.1, 1.5]), np.radians(degrees) * axis
    wrists = start, Rotation.from_rotvec(turn) * start
    readings = np.stack([np.r_[1, 2, 3, each.as_matrix()[:2].ravel(), 0.5] for each in wrists])
    pose_map = fit_pose_map([Trajectory(readings, np.zeros((1, 7)))], Body.HAND_WITH_WRIST)
    expected = [[1, 2, 3, 0, 0, 0, 0.5], [1, 2, 3, *turn, 0.5]]
    np.testing.assert_allclose(pose_map.continuous(readings), expected, atol=1e-9)


def rolling_hand():
    """It slides along one axis, and rolls to either side of pi, where it begins."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(10):
        actions = interpolate(rng.uniform(-1, 1, (11, 2)), np.arange(40) / 4)
        moved = 0.1 * np.r_[np.zeros((1, 2)), actions].cumsum(0)
        episodes.append(Trajectory(moved + np.array([0, rng.normal(np.pi, 0.03)]), actions))
    return episodes


def test_a_reading_that_wraps_at_pi_gives_the_robot_that_a_smooth_one_gives():
    smooth = rolling_hand()
    wrapped = [e._replace(poses=np.angle(np.exp(1j * e.poses))) for e in smooth]
    true, jumping = (np.concatenate([e.poses for e in each]) for each in (smooth, wrapped))
    assert 0.2 < (jumping[:, 1] < 0).mean() < 0.8
    (expected, theirs), (found, ours) = (
        calibrate(each, true, Body.UNKNOWN, "none") for each in (smooth, wrapped)
    )
    np.testing.assert_allclose(found(jumping), expected(true), atol=0.005)
    np.testing.assert_allclose(ours.weights, theirs.weights, atol=0.005)


def test_a_reading_that_only_has_a_wide_range_is_no_angle():
    wide = np.random.default_rng(0).uniform(-3.1, 3.1, (5, 40, 1))
    for episodes in [Trajectory(each, each[1:]) for each in wide], rolling_hand():
        assert np.isnan(find_rotations(episodes).turns).all()


def wandered(size, body):
    """`[time, episodes, size]`: the poses in warm-up of a hand that obeys at once."""
    poses = np.zeros((50, 8, size))
    for key in range(8):
        episode = Episode(key, key)
        for pose, after in pairwise(poses[:, key]):
            turn = Rotation.from_rotvec(pose[3:6]).as_matrix()[:2].flat if size > 4 else []
            episode.proprio.append(np.r_[pose[:3], turn, pose[-1]])
            action = random_actions.wandering_hand(episode, size, body, Config().practice.reach)
            episode.actions.append(action)
            after[:] = pose + np.where(np.arange(size) < 3, 0.04, 0.4) * action
    return poses


def test_in_warm_up_a_hand_with_a_wrist_stays_in_the_picture_and_turns_about_the_vertical():
    poses = wandered(7, Body.HAND_WITH_WRIST)
    assert poses[..., 2].max() < 0.04 and poses[..., 2].min() < -0.2
    assert poses[..., 5].std() > 3 * poses[..., 3:5].std()
    assert poses[..., 5].min() < -np.pi / 2 and np.pi / 2 < poses[..., 5].max() < 2.3
    assert wandered(4, Body.HAND)[..., 2].max() > 0.2  # Meta-World's begins low, and must rise


def test_standardised_readings_go_back_to_the_robots_own_units():
    raw = np.random.default_rng(0).normal([1, -3, 0], [0.1, 2, 0], (20, 3))
    scale = PoseMap.unscaled(3).standardising(raw)
    np.testing.assert_allclose(scale.in_raw_units(scale(raw)), raw, atol=0.005)


def wandering_hand(finger_size, first_opening, finger_speed=0.5):
    """Its readings: two fingers, a constant, a position and its velocity."""
    rng, episodes, seen = np.random.default_rng(0), [], []
    for _ in range(10):
        actions = interpolate(rng.uniform(-1, 1, (11, 2)), np.arange(40) / 4)
        rows = [[first_opening, -first_opening, 7, 0, 0]]
        for move, grip in actions:
            opening = np.clip(rows[-1][0] + finger_speed * grip, 0, 1)
            rows.append([opening, -opening, 7, rows[-1][3] + 0.1 * move, move])
        episodes.append(Trajectory(poses := np.array(rows), actions))
        seen.append(np.c_[poses[:, 3], finger_size * poses[:, 0]])
    return episodes, np.concatenate(seen)


def test_fingers_are_joined_and_put_last_and_what_no_frame_shows_is_dropped():
    weights, has_gripper = find_pose(*wandering_hand(0.1, 1), "auto")
    assert has_gripper
    assert weights.tolist() == [[0, 0, 0, 1, 0], [0.5, -0.5, 0, 0, 0]]


@pytest.mark.parametrize("finger", [(2, 1, 0.5), (0.1, 1, 0.06)], ids=["quick", "small"])
def test_a_gripper_may_be_large_or_slow(finger):
    assert find_pose(*wandering_hand(*finger), "auto")[1]


@pytest.mark.parametrize(
    "last_joint", [(4, 1, 0.06), (0.1, 0.5, 0.06)], ids=["large and slow", "slow from half way"]
)
def test_an_arms_last_joint_is_no_gripper_unless_the_user_says_so(last_joint):
    assert not find_pose(*wandering_hand(*last_joint), "auto")[1]
    assert find_pose(*wandering_hand(*last_joint), "last")[1]


def test_the_demos_tell_which_end_of_a_gripper_is_open():
    demos = [grasp(1.0, [10, 10, 4, 20])] * 3
    assert GRIPPER.with_gripper_polarity(demos).gripper.tolist() == [1, 0, 0.7]
    reading_grows = [demo * [1, 1, -1] + [0, 0, 1] for demo in demos]
    assert GRIPPER.with_gripper_polarity(reading_grows).gripper.tolist() == [0, 1, -0.7]
