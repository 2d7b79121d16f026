"""From labelled demos to plans, each part against a known answer."""

from functools import partial

import numpy as np
import pytest
from devices import DEVICES
from grasping import GRIPPER, grasp
from sampling import sampler

from subgoal_sac.core.arrays import interpolate
from subgoal_sac.core.plans import Situation
from subgoal_sac.core.records import Demo
from subgoal_sac.evaluation.plan_quality import real_keyframes
from subgoal_sac.video_planner.demo_planner import DemoPlanner
from subgoal_sac.video_planner.prior import Prior
from subgoal_sac.video_planner.timeline import timeline


def aligned(demos):
    return timeline(demos, [np.zeros((len(demo), 0, 2)) for demo in demos], GRIPPER, 32, 5, 0.17)


def test_demos_of_any_pace_grasp_at_one_moment_and_keyframes_lie_at_the_corners():
    demos = [grasp(1.0, [30, 20, 8, 20]), grasp(1.4, [4, 6, 2, 12]), grasp(0.8, [20, 5, 5, 5])]
    line = aligned(demos)
    closing = (line.paths[0, :, 2] > 0.5).argmax()
    np.testing.assert_allclose(line.paths[:, closing, :2], [[1, 0], [1.4, 0], [0.8, 0]], atol=0.08)
    assert (line.paths[:, closing:, 2] > 0.5).all(), "a wide object counts as gripped"
    turns = line.paths.mean(0)[line.keyframes, :2]
    for corner in [0, 1], [16 / 15, 1], [16 / 15, 0]:
        assert np.abs(turns - corner).max(axis=1).min() < 0.15
    assert (line.paths[:, -1, 1] > 1.1).all(), "paths go on past the demos' ends"


def test_a_grasp_is_kept_when_own_successes_and_labels_read_it_on_other_scales():
    own, labelled = grasp(1.0, [3, 3, 2, 3]), grasp(1.0, [20, 20, 8, 40])
    own[:, 2], labelled[:, 2] = (
        np.interp(x[:, 2], (x[:, 2].min(), 1), (shut, 1)) for x, shut in ((own, 0.5), (labelled, 0))
    )
    demos = [own] * 4 + [labelled] * 2
    tracks = [np.zeros((len(demo), 0, 2)) for demo in demos]
    line = timeline(demos, tracks, GRIPPER, 32, 5, 0.17, own=[True] * 4)
    assert line.paths[0, [0, -1], 2].tolist() == [0, 1]


def test_a_path_that_ends_within_the_goal_does_not_overshoot():
    demos = [grasp(1.0, [10, 10, 4, 10])] * 3
    line = timeline(demos, [demo[:, None, :2] for demo in demos], GRIPPER, 32, 5, 0.17, own=[False])
    for series in line.paths[..., 1], line.tracks[..., 0, 1]:
        assert (series[:, -1] - series[:, 31] > 0.1).tolist() == [False, True, True]


def test_an_object_that_the_hand_hides_as_it_grasps_goes_with_it_and_another_stays():
    demos, tracks = [grasp(place, [10, 10, 4, 10]) for place in (0.8, 1.0, 1.4)], []

    def fingers(poses):
        return 20 + 40 * poses[..., :2]

    for demo in demos:
        tracks.append(track := np.tile([fingers(demo[20]), [90, 90]], (len(demo), 1, 1)))
        track[20:] = np.nan
    line = timeline(demos, tracks, GRIPPER, 32, 5, 0.17, fingers)
    np.testing.assert_allclose(line.tracks[:, 31, 0], fingers(line.paths[:, 31]), atol=3)
    np.testing.assert_allclose(line.tracks[:, 31, 1], 90, atol=0.1)


def test_fingers_that_look_shut_too_soon_close_only_as_the_object_is_about_to_move():
    heights = np.r_[np.linspace(1, 0, 15), 0, np.linspace(0, 1, 16)]
    demo = np.c_[np.zeros(32), heights, np.where(np.arange(32) < 11, 1, 0.4)]
    lifted = 50 - 30 * np.maximum.accumulate(heights * (np.arange(32) > 15))
    path = timeline([demo] * 3, [np.dstack([lifted] * 2).reshape(32, 1, 2)] * 3, GRIPPER, 32, 5, 0)
    assert path.paths[0, (path.paths[0, :, 2] > 0.5).argmax(), 1] < 0.1


def test_a_demo_that_leaves_before_its_fingers_meet_grasps_where_it_turned():
    corners = np.array([[0, 1, 1], [0, 0.2, 1], [0, 0, 0.7], [0.2, 0.1, 0.5], [1, 0.5, 0.4]])
    path = aligned([interpolate(corners, np.arange(41) / 10)] * 3).paths[0]
    shut = (path[:, 2] > 0.5).argmax() + GRIPPER.dwell - 1
    np.testing.assert_allclose(path[shut, :2], 0, atol=0.05)


@pytest.mark.parametrize(("held", "first_command"), [(0, 0), (20, 1)])
def test_fingers_that_begin_half_shut_are_closed_only_if_they_stay_so(held, first_command):
    demo = grasp(1.0, [20, 10, 4, 20])
    demo[: held + 4, 2] = np.r_[[0.6] * held, np.linspace(0.6, 1, 4)]
    commands = aligned([demo] * 3).paths[0, :, 2]
    assert commands[0] == first_command
    assert commands.min() == 0 and commands[-1] == 1


def prior_of(paths, objects):
    """Demos in each of which one object rests."""
    length = paths.shape[1]
    tracks = np.tile(objects[:, None, None], (1, length, 1, 1))
    return Prior(paths, tracks, np.array([0, length - 1]), np.full(2, 10.0), np.zeros(length))


@pytest.mark.parametrize("seed", range(10))
def test_paths_that_vary_smoothly_are_averaged_together(seed):
    bends = np.random.default_rng(seed).uniform(-0.9, 0.9, (20, 1, 2))
    prior = prior_of(bends * np.sin(np.linspace(0, np.pi, 30))[:, None], np.zeros((20, 2)))
    assert (prior.peers > 0).mean() > 0.9


def test_a_demos_plan_is_moved_to_where_the_object_is():
    rng = np.random.default_rng(0)
    goals, wanted = (rng.uniform([0.2, 0.75], [0.8, 0.85], (count, 2)) for count in (20, 48))
    prior = prior_of(np.linspace(0, 1, 5)[:, None] * goals[:, None], 100 * goals)
    seen, still = np.ones(1, bool), np.zeros(2)
    starts = [Situation(None, None, still, still, 100 * goal[None], seen) for goal in wanted]

    plans = [DemoPlanner(prior, goals, goals).plan(each, rng) for each in starts]
    ends = np.stack([plan.waypoints.poses[-1] for plan in plans])
    nearest = np.stack([plan.frames for plan in plans])
    assert np.abs(ends - wanted).mean() < np.abs(nearest - wanted).mean() / 3
    assert np.abs(nearest - wanted).mean() < np.abs(goals.mean(0) - wanted).mean() / 3
    assert not any(plan.generated for plan in plans)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_samples_take_both_ways_round_an_obstacle_and_keep_to_the_one_begun(device):
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 17)
    ways = [side * rng.normal(0.4, 0.02) * np.sin(np.pi * time) for side in [-1, 1] * 10]
    prior = prior_of(np.stack([np.c_[way, 2 * time] for way in ways]), rng.normal(50, 3, (20, 2)))
    sample, start = sampler(prior, 1500, device), (np.zeros(2), np.full((1, 2), 50.0))
    sides = np.array([sample(*start).poses[8, 0] for _ in range(100)])
    assert min((sides < 0).mean(), (sides > 0).mean()) > 0.25
    assert np.abs(sides).min() > 0.2, "the obstacle is that wide"
    for side in -0.3, 0.3:
        assert sample(np.array([side, 0.6]), start[1], progress=0.3).poses[3, 0] / side > 0.8


@pytest.mark.slow
def test_from_five_demos_samples_go_to_the_object_and_end_the_task():
    rng = np.random.default_rng(0)
    goals, wanted = (rng.uniform([0.2, 0.65], [0.8, 0.95], (count, 2)) for count in (5, 20))
    prior = prior_of(np.linspace(0, 1, 12)[:, None] * goals[:, None], 100 * goals)
    plans = list(map(partial(sampler(prior, 1000), np.zeros(2)), 100 * wanted[:, None]))
    assert np.abs([plan.poses[-1] for plan in plans] - wanted).mean() < 0.02
    assert all(plan.progress[0] < 0.05 and plan.progress[-1] == 1 for plan in plans)


def sliding(places):
    frames = np.full((len(places), 64, 64, 3), 60, np.uint8)
    for frame, place in zip(frames, places, strict=True):
        frame[20:44, place : place + 16] = 250
    return frames


def test_a_plan_is_scored_against_the_moments_that_its_keyframes_show():
    demo, corners = Demo(sliding(range(49)), None), sliding([0, 6, 12, 40, 48])
    np.testing.assert_array_equal(real_keyframes(demo, corners[None], at_corners=True), corners)
    even = sliding([0, 12, 24, 36, 48])
    np.testing.assert_array_equal(real_keyframes(demo, corners[None], at_corners=False), even)
