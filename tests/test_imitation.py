"""The parts that turn videos into paths, each against a case whose answer is known."""

import cv2
import numpy as np
import pytest
from my_simulator import Reach
from scipy.spatial.transform import Rotation

from subgoal_sac.config import Config
from subgoal_sac.core.episode import Episode
from subgoal_sac.encoders.projection import standardisation
from subgoal_sac.control.exploration import detour
from subgoal_sac.perception.fingers import close_up_share, close_ups, locate_fingers
from subgoal_sac.robots.dynamics import InverseDynamics, Trajectory
from subgoal_sac.imitation.labeller import Labeller
from subgoal_sac.perception.appearance import appearance_offset
from subgoal_sac.video_planner.alignment import sample
from subgoal_sac.perception.pose_estimator import PoseEstimator, thumbnails
from subgoal_sac.robots.readings import pose_readings
from subgoal_sac.video_planner.timeline import timeline
from subgoal_sac.video_planner.modes import find_modes
from subgoal_sac.imitation.wrist import hand_pose_weights
from subgoal_sac.training import wandering
from subgoal_sac.training.improvement import Improvement
from subgoal_sac.video_planner.path_model import Attempts, PathModel
from subgoal_sac.video_planner.starts import StartEncoder

ROBOTS = {
    "deltas": lambda pose, speed, action: pose + 0.1 * action,
    "lagging deltas": lambda pose, speed, action: pose + 0.4 * speed + 0.06 * action,
    "swapped axes": lambda pose, speed, action: pose + 0.1 * action[::-1] * [1, -1],
    "absolute targets": lambda pose, speed, action: pose + 0.6 * (2 * action + 1 - pose),
}
GRIPPER = InverseDynamics(np.zeros((7, 2)), np.array([0.1, 0.1, 0.3]), np.array([1, 0, 0.7]))


def roll_out(robot, act, steps=40):
    poses, actions = [np.zeros(2)], []
    for time in range(steps):
        actions.append(act(np.array(poses), time))
        poses.append(robot(poses[-1], poses[-1] - poses[max(time - 1, 0)], actions[-1]))
    return Trajectory(np.array(poses), np.array(actions))


@pytest.mark.parametrize("robot", ROBOTS.values(), ids=ROBOTS)
def test_hindsight_teaches_any_robot_to_follow_a_path(robot):
    rng = np.random.default_rng(0)
    scripts = [sample(rng.uniform(-1, 1, (10, 2)), np.arange(40) / 4) for _ in range(8)]
    episodes = [roll_out(robot, lambda _, time, script=script: script[time]) for script in scripts]
    dynamics = InverseDynamics.fit(episodes, has_gripper=False)
    path = sample(np.array([[0, 0], [0.6, 0], [0.6, 0.6]]), np.arange(41) / 15)
    found = roll_out(robot, lambda poses, time: dynamics.follow(poses, path, np.array([time]))[0])
    assert np.abs(found.poses - path).max() < 0.06
    assert np.abs(found.poses[-1] - path[-1]).max() < 0.02


def pictures(fingers, targets):
    env, frames = Reach(), []
    for env.finger, env.target in zip(fingers, targets, strict=True):
        frames.append(env.render())
    return np.stack(frames)


def test_the_estimator_reads_new_poses_and_knows_those_that_it_cannot():
    rng = np.random.default_rng(0)
    fingers = rng.uniform([0.1, 0.1], [0.5, 0.6], (330, 2))
    fingers[-10:, 0] += 0.45  # the last are out of its range, or at its edge
    seen = thumbnails(pictures(fingers, rng.uniform([0.2, 0.8], [0.8, 0.85], (330, 2))))
    estimator = PoseEstimator(seen[:300], fingers[:300])
    assert np.abs(estimator(seen[300:320]) - fingers[300:320]).mean() < 0.01
    assert estimator.novelty(seen[-10:]).mean() > 2 * estimator.novelty(seen[300:320]).mean()


def filmed_hand(rng, box):
    """An arm with two small fingers wanders and rests, beside a box that stands at `box`."""
    corners = np.r_[np.zeros((1, 3)), rng.uniform(-1, 1, (4, 3)).repeat(2, axis=0)]
    poses = np.c_[sample(corners, np.arange(32) / 4), np.r_[1, rng.uniform(0, 1, 31)]]
    frames = np.full((32, 112, 112, 3), 90, np.uint8)
    for frame, (x, y, _, opening) in zip(frames, poses, strict=True):
        cv2.rectangle(frame, (box, 92), (box + 30, 110), (240, 200, 120), -1)
        hand = np.array([56 + 20 * x, 50 + 20 * y])
        strokes = [((0, -40), (0, -10), 9)]
        strokes += [((gap, -3), (gap, 3), 1) for gap in np.array([-1, 1]) * (2 + 3 * opening)]
        for *ends, width in strokes:
            first, last = (16 * (hand + ends)).astype(int).tolist()
            cv2.line(frame, first, last, (200, 30, 30), width, cv2.LINE_AA, shift=4)
    return frames, poses


def test_the_fingers_are_found_and_read_and_a_new_scene_moves_no_label():
    rng = np.random.default_rng(0)
    films, poses = zip(*(filmed_hand(rng, rng.integers(20)) for _ in range(20)), strict=True)
    fingers = locate_fingers(films, poses)
    np.testing.assert_allclose(fingers, [[20, 0], [0, 20], [0, 0], [56, 50]], atol=2.5)
    demos, true = map(np.stack, zip(*(filmed_hand(rng, 75) for _ in range(3)), strict=True))
    errors = []
    for labeller in Labeller(demos, fingers), Labeller(demos, hides_scene=False):
        for film, pose in zip(films, poses, strict=True):
            labeller.add(film, pose, None)
        errors.append(np.abs(labeller.label(None, None).poses - true).mean((0, 1))[[0, 1, 3]])
    assert (errors[0] < [0.02, 0.02, 0.05]).all()
    assert (errors[0] < errors[1] / 2).all()


@pytest.mark.parametrize("axis", np.eye(3))
def test_a_wrists_pose_is_its_turn_about_the_worlds_axes(axis):
    start = Rotation.from_euler("xyz", [3.0, 0.1, 1.5])
    turns = start, Rotation.from_rotvec(0.4 * axis) * start
    before, after = (np.r_[1, 2, 3, turn.as_matrix()[:2].ravel(), 0.5] for turn in turns)
    weights = hand_pose_weights(before)
    np.testing.assert_allclose(weights @ before, [1, 2, 3, 0, 0, 0, 0.5], atol=1e-9)
    np.testing.assert_allclose((weights @ after)[3:6], np.sin(0.4) * axis, atol=1e-9)


def wandered(size):
    """`[time, episodes, size]`: the poses in warm-up of a hand that obeys at once."""
    episodes = [Episode(key, key, proprio=[np.zeros(size)]) for key in range(20)]
    config = Config().for_task("Lift")
    for _ in range(50):
        actions = wandering.wandering_hand(episodes, size, config)
        for episode, action in zip(episodes, actions, strict=True):
            episode.actions.append(action)
            episode.proprio.append(episode.proprio[-1] + 0.04 * action[:size])
    return np.stack([episode.proprio for episode in episodes], axis=1)


def test_in_warm_up_a_hand_with_a_wrist_stays_in_the_picture_and_turns_about_the_vertical():
    poses = wandered(7)
    assert poses[..., 2].max() < 0.04 and poses[..., 2].min() < -0.2
    assert poses[..., 5].std() > 3 * poses[..., 3:5].std()
    assert wandered(4)[..., 2].max() > 0.2  # Meta-World's begins low, and must rise


def test_standardised_readings_go_back_to_the_robots_own_units():
    raw = np.random.default_rng(0).normal([1, -3, 0], [0.1, 2, 0], (20, 3))
    scale = standardisation(raw)
    np.testing.assert_allclose(scale.in_raw_units(scale(raw)), raw, atol=0.005)


def starts(count, rng):
    targets = rng.uniform([0.2, 0.75], [0.8, 0.85], (count, 2))
    return pictures([np.array([0.5, 0.3])] * count, targets), targets


def test_a_change_of_lighting_is_told_from_the_luck_of_the_starts():
    rng = np.random.default_rng(0)
    (live, _), (filmed, _) = starts(60, rng), starts(3, rng)
    shade = np.linspace(-20, 10, 64)[:, None, None]
    found = appearance_offset(filmed + shade, live)
    plain = (filmed + shade).mean(0) - live.mean(0)
    assert np.square(found - shade).mean() < np.square(plain - shade).mean() / 3


def test_a_path_is_made_for_its_start_and_moves_toward_the_detours_that_paid():
    rng = np.random.default_rng(0)
    (filmed, goals), (live, wanted) = starts(20, rng), starts(48, rng)
    model = PathModel.fit(
        filmed, np.linspace(0, 1, 5)[:, None] * goals[:, None], StartEncoder.fit(live)
    )
    paths = np.stack([model.path(frame) for frame in live])
    nearest = goals[[model.nearest_demo(frame) for frame in live]]
    assert np.abs(paths[:, -1] - wanted).mean() < np.abs(nearest - wanted).mean() / 3
    detours = rng.normal(0, 0.01, (48, 1, 2)).repeat(5, axis=1)
    improved = model.improved_by(Attempts(live, 0 * detours, detours, 1.0 * (detours[:, 0, 0] > 0)))
    shift = np.mean([improved.path(frame) for frame in live] - paths, axis=(0, 1))
    assert shift[0] > 0.008 > abs(shift[1])


def test_a_path_searches_at_its_end_along_what_no_first_frame_shows():
    rng = np.random.default_rng(0)
    (filmed, goals), (live, _) = starts(20, rng), starts(48, rng)
    along = np.linspace(0, 2, 21).clip(max=1)[:, None]
    ends = np.c_[goals, rng.normal(0, 0.1, 20)]
    model = PathModel.fit(filmed, along * ends[:, None], StartEncoder.fit(live), end=10)
    swing = np.ptp(model.path(live[0])[10:], axis=0)
    assert swing[2] > 3 * ends[:, 2].std() > 10 * swing[:2].max()
    assert np.ptp(model.mean[:11, 2]) < 0.05


def grasp(place, pauses):
    """Across, down, close and up, with these numbers of frames for each."""
    corners = np.array([[0, 1, 1], [place, 1, 1], [place, 0, 1], [place, 0, 0.6], [place, 1, 0.6]])
    return sample(corners, np.interp(np.arange(sum(pauses) + 1), np.cumsum([0, *pauses]), range(5)))


def test_demos_of_any_pace_grasp_at_one_moment_and_keyframes_lie_at_the_corners():
    demos = [grasp(1.0, [30, 20, 8, 20]), grasp(1.4, [4, 6, 2, 12]), grasp(0.8, [20, 5, 5, 5])]
    line = timeline(demos, GRIPPER, horizon=50, keyframes=5)
    closing = (line.paths[0, :, 2] > 0.5).argmax()
    np.testing.assert_allclose(line.paths[:, closing, :2], [[1, 0], [1.4, 0], [0.8, 0]], atol=0.08)
    assert (line.paths[:, closing:, 2] > 0.5).all(), "a wide object counts as gripped"
    turns = line.paths.mean(0)[line.keyframes, :2]
    for corner in [0, 1], [16 / 15, 1], [16 / 15, 0]:
        assert np.abs(turns - corner).max(axis=1).min() < 0.15
    assert (line.paths[:, -1, 1] > 1.1).all(), "paths go on past the demos' ends"


def test_a_demo_that_leaves_before_its_fingers_meet_grasps_where_it_turned():
    corners = np.array([[0, 1, 1], [0, 0.2, 1], [0, 0, 0.7], [0.2, 0.1, 0.5], [1, 0.5, 0.4]])
    path = timeline([sample(corners, np.arange(41) / 10)] * 3, GRIPPER, 50, 5).paths[0]
    shut = (path[:, 2] > 0.5).argmax() + GRIPPER.dwell - 1
    np.testing.assert_allclose(path[shut, :2], 0, atol=0.05)


@pytest.mark.parametrize(("held", "first_command"), [(0, 0), (20, 1)])
def test_fingers_that_begin_half_shut_are_closed_only_if_they_stay_so(held, first_command):
    demo = grasp(1.0, [20, 10, 4, 20])
    demo[: held + 4, 2] = np.r_[[0.6] * held, np.linspace(0.6, 1, 4)]
    commands = timeline([demo] * 3, GRIPPER, 50, 5).paths[0, :, 2]
    assert commands[0] == first_command
    assert commands.min() == 0 and commands[-1] == 1


@pytest.mark.parametrize(("readings", "seen"), [(4, False), (7, True)])
def test_the_close_up_of_a_hand_with_a_wrist_holds_fingers_that_open_wide(readings, seen):
    frame, pose = np.zeros((1, 112, 112, 3), np.uint8), np.zeros((1, readings))
    frame[0, 56, [43, 69]] = 255
    fingers = np.r_[np.zeros((3, 2)), [[56, 56]]]
    assert close_ups(frame, pose, fingers, close_up_share(pose[0])).any() == seen


def test_exploration_is_wide_only_where_the_demos_are_unfamiliar():
    novelty, rng = np.repeat([0.05, 0.7], 20), np.random.default_rng(0)
    found = np.stack(
        [detour(np.zeros((40, 3)), novelty, GRIPPER, 0.3, False, rng) for _ in range(50)]
    )
    assert found[:, 20:, :2].std() > 5 * found[:, :20, :2].std() > 0


@pytest.mark.parametrize(
    ("readings", "failing", "tried"), [(7, True, True), (7, False, False), (4, True, False)]
)
def test_a_hand_with_a_wrist_tries_letting_go_at_the_end_while_it_fails(readings, failing, tried):
    robot, rng = GRIPPER._replace(reach=np.ones(readings)), np.random.default_rng(0)
    holding = np.ones((53, readings))
    opened = np.stack(
        [detour(holding, np.zeros(53), robot, 0.3, False, rng, failing) for _ in range(20)]
    )[..., -1]
    assert not opened[:, :37].any()
    assert set(opened[:, 37:].ravel()) == ({0, -1} if tried else {0})


def test_a_task_is_failing_once_most_of_enough_attempts_have():
    def failing(*scores):
        return Improvement(attempts=[[score] for score in scores]).failing

    assert failing(*[0.4] * 5, *[0.9] * 3)
    assert not failing(*[0.4] * 3, *[0.9] * 5)
    assert not failing(0.4, 0.4)


def wandering_hand(finger_size, first_opening):
    """Its readings: two fingers, a constant, a position and its velocity."""
    rng, episodes, seen = np.random.default_rng(0), [], []
    for _ in range(10):
        actions = sample(rng.uniform(-1, 1, (11, 2)), np.arange(40) / 4)
        rows = [[first_opening, -first_opening, 7, 0, 0]]
        for move, grip in actions:
            opening = np.clip(rows[-1][0] + 0.5 * grip, 0, 1)
            rows.append([opening, -opening, 7, rows[-1][3] + 0.1 * move, move])
        episodes.append(Trajectory(poses := np.array(rows), actions))
        seen.append(np.c_[poses[:, 3], finger_size * poses[:, 0]])
    return episodes, np.concatenate(seen)


def test_fingers_are_joined_and_put_last_and_what_no_frame_shows_is_dropped():
    weights, has_gripper = pose_readings(*wandering_hand(0.1, 1), "auto")
    assert has_gripper
    assert weights.tolist() == [[0, 0, 0, 1, 0], [0.5, -0.5, 0, 0, 0]]


@pytest.mark.parametrize("last_joint", [(2, 1), (0.1, 0.5)], ids=["large", "begins half way"])
def test_an_arms_last_joint_is_no_gripper_unless_the_user_says_so(last_joint):
    assert not pose_readings(*wandering_hand(*last_joint), "auto")[1]
    assert pose_readings(*wandering_hand(*last_joint), "last")[1]


def test_the_demos_tell_which_end_of_a_gripper_is_open():
    demos = [grasp(1.0, [10, 10, 4, 20])] * 3
    assert GRIPPER.facing(demos).gripper.tolist() == [1, 0, 0.7]
    reading_grows = [demo * [1, 1, -1] + [0, 0, 1] for demo in demos]
    assert GRIPPER.facing(reading_grows).gripper.tolist() == [0, 1, -0.7]


@pytest.mark.parametrize("seed", range(20))
def test_paths_that_vary_smoothly_are_one_way(seed):
    bends = np.random.default_rng(seed).uniform(-9, 9, (20, 1, 2))
    assert not find_modes(bends * np.sin(np.linspace(0, np.pi, 30))[:, None]).any()
