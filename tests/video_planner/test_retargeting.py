import numpy as np

from subgoal_sac.video_planner import retargeting
from subgoal_sac.video_planner.retargeting import GRASP_HEIGHT, PUT_DOWN, Hand

TABLE, AT_REST = 0.8, 20
# It looks down at 45 degrees, from 0.6 m in front of the origin and as far above the table.
AXES = np.array([[0, 2**0.5, 0], [1, 0, -1], [-1, 0, -1]]) / 2**0.5
CAMERA = [[120, 0, 50], [0, 120, 50], [0, 0, 1]] @ np.c_[AXES, -AXES @ [0.6, 0, TABLE + 0.6]]
HAND = Hand(CAMERA, np.array([-0.1, 0, 1]), TABLE)
LYING = np.array([0.05, -0.1, TABLE + GRASP_HEIGHT])


def filmed(moves):
    """The course of an object with two keypoints, of which one is hidden as it is carried."""
    positions = LYING + np.r_[np.zeros((AT_REST, 3)), moves, [moves[-1]] * 4]
    seen = np.c_[positions, np.ones(len(positions))] @ CAMERA.T
    track = (seen[:, :2] / seen[:, 2:])[:, None] + [[-1, 0], [1, 0]]
    track[AT_REST + 2 :, 0] = np.nan
    return positions, retargeting.course(track, track[0].mean(0))


def test_a_lifted_object_is_grasped_from_above_and_taken_straight_up():
    positions, course = filmed(np.linspace([0, 0, 0], [0, 0, 0.15], 12))
    (path,) = next(retargeting.grasps(HAND, [course]))
    grasp = path[:, -1].argmax()
    np.testing.assert_allclose(
        path[[0, grasp, -1], :3], [HAND.start, LYING, positions[-1]], atol=0.002
    )
    assert grasp < AT_REST and path[grasp:, -1].all()
    low = path[: AT_REST - 1, 2] < TABLE + 0.07
    np.testing.assert_allclose(path[: AT_REST - 1][low, :2] - LYING[:2], 0, atol=0.002)


def test_one_guess_fits_each_height_at_which_an_object_may_be_put_down():
    for guess, height in enumerate(PUT_DOWN, 1):
        corners = [[0, 0, 0], [0, 0, 0.1], [-0.1, 0.2, 0.1], [-0.1, 0.2, height]]
        positions, course = filmed(
            np.concatenate(list(map(np.linspace, corners, corners[1:], [8] * 3)))
        )
        paths = np.concatenate(list(retargeting.grasps(HAND, [course])))
        misses = np.linalg.norm(paths[:, -1, :3] - positions[-1], axis=1)
        assert misses.argmin() == guess and misses[guess] < 0.002
        assert paths[guess, -1, -1] == 0 and paths[guess, AT_REST + 12, 2] > TABLE + 0.08


def test_a_pusher_keeps_behind_the_object():
    hand = Hand(np.diag([100.0, 100, 1]), np.array([0.1, 0.1]))
    track = np.r_[np.full((AT_REST, 2), 50.0), np.linspace([50, 50], [50, 80], 10), [[50, 80]] * 4]
    (path,) = retargeting.push(hand, [retargeting.course(track[:, None], track[0])], contact=10)
    np.testing.assert_allclose(
        path[[0, AT_REST - 1, -1], :2], [[0.1, 0.1], [0.5, 0.4], [0.5, 0.7]], atol=0.005
    )


def test_a_keypoint_that_jumps_onto_the_robot_is_hidden_until_it_is_back():
    track = np.array([50, 52, 8, 8, 9, 60, 63], float)[:, None, None].repeat(2, axis=2)
    kept = retargeting.without_jumps(track)[:, 0, 0]
    np.testing.assert_array_equal(kept, [50, 52, np.nan, np.nan, np.nan, 60, 63])


def test_keypoints_that_stay_are_not_the_objects():
    tracks = np.zeros((3, 10, 3, 2))
    tracks[:, :, 0, 0], tracks[:, 5:, 1], tracks[0, 7, 2] = 2 * np.arange(10), np.nan, 40
    assert retargeting.moving_keypoints(tracks).tolist() == [True, False, False]


def test_a_keypoint_that_the_other_robot_hides_on_the_object_is_lost_and_one_on_the_goal_is_not():
    objects, goals = np.random.default_rng(0).uniform(20, 80, (2, 10, 1, 2))
    moving = objects + np.linspace(0, 20, 8)[:, None]
    hidden = np.where(np.arange(8)[:, None] < 1, objects + 5, np.nan)
    tracks = np.stack([moving, hidden, goals.repeat(8, axis=1)], axis=2)
    assert retargeting.lost_keypoints(tracks).tolist() == [False, True, False]


def test_a_keypoint_that_begins_on_the_other_robot_begins_where_it_is_first_on_its_object():
    track = np.array([[4, 30], [4, 30], [52, 31], [60, 32]], float)[..., None].repeat(2, axis=2)
    starts = np.array([[50, 28], [55, 33]], float)[..., None].repeat(2, axis=2)
    found = retargeting.from_a_start(track, starts)[..., 0]
    assert found.tolist() == [[52, 30], [52, 30], [52, 31], [60, 32]]


def test_a_keypoint_far_from_the_objects_course_or_never_seen_plays_no_part():
    objects, goals = np.random.default_rng(0).uniform(30, 80, (2, 10, 1, 2))
    moving = objects + np.linspace(0, 1, 8)[:, None] * (goals - objects)
    on_the_robot, unseen = np.full_like(moving, 4), np.full_like(moving, np.nan)
    tracks = np.stack([moving, goals.repeat(8, axis=1), on_the_robot, unseen], axis=2)
    assert retargeting.involved_keypoints(tracks).tolist() == [True, True, False, False]
