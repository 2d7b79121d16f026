"""What the regression prior makes of few, fumbled and repeated demos."""

import numpy as np
import pytest

from subgoal_sac.video_planner.contact import Contact
from subgoal_sac.video_planner.prior import Prior

TIME = np.linspace(0, 1, 12)
SLIDING = np.eye(2) / 2  # A keypoint moves by two percent for each agent step of the hand.


def prior_of(objects, ends, sliding=None):
    """The hand goes straight to `ends`, and `objects` `[demos, keypoints, 2]` lie still."""
    paths, tracks = TIME[:, None] * ends[:, None], objects[:, None].repeat(len(TIME), 1)
    times = np.array([0, len(TIME) - 1])
    return Prior(paths, tracks, times, np.ones(2), 0 * TIME, sliding=sliding)


def end_for(prior, objects):
    return prior.fit(0).predict(np.ravel(objects))[-1, :2]


def test_three_demos_on_one_line_teach_the_hand_to_follow_its_object_off_that_line():
    objects = np.array([[[40, 50], [20, 20]], [[50, 50], [23, 20]], [[60, 50], [19, 20.0]]])
    ends, elsewhere = objects[:, 0] @ SLIDING, [[50, 62], [20, 20]]
    assert np.abs(end_for(prior_of(objects, ends, SLIDING), elsewhere) - [25, 31]).max() < 1
    assert abs(end_for(prior_of(objects, ends), elsewhere)[1] - 25) < 0.1


def test_clutter_does_not_sway_a_plan_and_a_goal_that_never_moves_does():
    rng = np.random.default_rng(0)
    objects = rng.uniform(30, 70, (20, 4, 2))
    prior = prior_of(objects, objects[:, 0] @ SLIDING + rng.normal(0, 0.3, (20, 2)))
    assert prior.relevant.tolist() == [True, False, False, False]
    ends = [end_for(prior, np.r_[[[60, 40]], clutter]) for clutter in objects[:, 1:]]
    assert np.ptp(ends, axis=0).max() < 1e-6 and np.abs(ends[0] - [30, 20]).max() < 0.3


def test_an_object_with_many_keypoints_does_not_take_the_credit_of_one_with_few():
    rng = np.random.default_rng(0)
    ball = rng.normal(50, 3, (9, 1, 2))
    goal = ball + rng.normal(0, 5, (9, 1, 2))
    ends = ball[:, 0] @ SLIDING + rng.normal(0, 0.5, (9, 2))
    priors = [prior_of(np.hstack([ball, *[goal] * count]), ends) for count in (1, 7)]
    few, many = (
        end_for(prior, [[56, 56], *[[44, 44]] * (prior.tracks.shape[2] - 1)]) for prior in priors
    )
    assert np.abs(few - many).max() < 1e-6


def test_sac_is_told_how_far_the_moved_object_is_from_the_hand_wherever_both_are():
    rng = np.random.default_rng(0)
    starts, ends = rng.uniform(15, 35, (2, 20, 2))
    pushed = starts[:, None] + (2 * TIME - 1).clip(0)[:, None] * (ends - starts)[:, None]
    paths = pushed + (1 - 2.4 * TIME).clip(0)[:, None] * [-9, 0]
    tracks = np.stack([2 * pushed, np.full_like(pushed, 70)], axis=2)
    contact = Contact.of(Prior(paths, tracks, np.array([0, 11]), np.ones(2), 0 * TIME))
    poses = np.array([[20, 20], [30, 28.0]])
    keypoints = np.stack([2 * poses + [2, 0], np.full((2, 2), 70)], axis=1)
    inputs = contact.inputs(poses, keypoints, np.ones((2, 2, 2)))
    np.testing.assert_allclose(inputs["off_hand"], [[0.245, 0, 0, 0]] * 2, atol=0.02)
    np.testing.assert_allclose(inputs["motion"], [[0.32, 0.32, 0, 0]] * 2, atol=0.01)


@pytest.mark.parametrize(
    ("shown", "own", "agrees"), [(0.1, 0.5, True), (3, 3, True), (1, 3, False)]
)
def test_successes_that_scatter_far_more_than_the_demos_do_not_agree(shown, own, agrees):
    rng = np.random.default_rng(0)
    objects, luck = rng.uniform(40, 60, (20, 1, 2)), rng.normal(0, 1, (20, 2))
    demos, successes = (prior_of(objects, objects[:, 0] + x * luck) for x in (shown, own))
    assert successes.agrees_like(demos) == agrees


def test_paths_that_go_opposite_ways_keep_their_length():
    ways = 10 * np.exp(1j * np.arange(12) * np.pi / 6)
    ends = np.c_[ways.real, ways.imag]
    assert prior_of(50 + 2 * ends[:, None], ends).length == pytest.approx(10, abs=0.1)


def test_the_hand_does_not_follow_an_object_that_the_demos_pass_by():
    objects = np.random.default_rng(0).uniform(40, 60, (4, 1, 2))
    prior = prior_of(objects, np.full((4, 2), 10.0), SLIDING)
    assert np.abs(end_for(prior, [[80, 20]]) - 10).max() < 0.1


def test_one_demo_that_fumbles_hardly_moves_the_plan():
    rng = np.random.default_rng(0)
    objects = rng.uniform(40, 60, (12, 1, 2))
    ends = objects[:, 0] @ SLIDING + rng.normal(0, 0.1, (12, 2))
    ends[0] += 20
    prior = prior_of(objects, ends, SLIDING)
    plain, robust = (
        np.abs(end_for(each, [[50, 50]]) - 25).max() for each in (prior, prior.without_outliers())
    )
    assert robust < 0.7 < plain / 2


def test_demos_that_repeat_their_starts_do_not_make_luck_look_like_a_slope():
    rng = np.random.default_rng(0)
    objects, luck = rng.normal(50, 3, (8, 6, 2)), rng.normal(0, 1, (8, 2))
    prior = prior_of(objects.repeat(2, 0), luck.repeat(2, 0))
    assert np.abs(prior.scatter[:, -1]).mean() > 0.7 * np.abs(luck - luck.mean(0)).mean()
