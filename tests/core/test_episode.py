from dataclasses import replace

import numpy as np
import pytest

from subgoal_sac.core.episode import Episode, Step
from subgoal_sac.core.plans import Event, Plan, Tracking, Waypoints


def lifted(by, planned=5, visible=True):
    """The tracker finds the hand at the plan's end. The second keypoint is on a peg that stays."""
    start, up = np.array([[50.0, 60], [45, 60]]), np.array([[0, -1], [0, 0]])
    keypoints = np.stack([start, start + planned * up])
    waypoints = Waypoints(np.zeros((2, 4)), keypoints, np.zeros((2, 2)), np.array([0, 1]))
    plan = Plan(None, None, np.arange(2), waypoints, generated=True)
    tracking = Tracking(start + by * up, np.array([visible, True]), 1, distance=0.9, progress=1)
    step = Step(None, None, None, 0, 1, tracking, Event.KEEP)
    return Episode(0, 0, plans=[plan], steps=[step])


@pytest.mark.parametrize(("by", "solved"), [(-3, False), (0, False), (2, False), (3, True)])
def test_a_plans_end_is_a_success_only_if_the_object_came_most_of_the_way(by, solved):
    assert lifted(by).seems_solved == solved


def test_an_object_that_was_not_to_move_is_no_failure():
    assert lifted(0, planned=1).seems_solved


@pytest.mark.parametrize(("seen", "believed", "solved"), [(4, 0, True), (0, 5, False)])
def test_a_hidden_object_is_judged_by_where_it_was_last_seen(seen, believed, solved):
    episode, (before,) = lifted(believed, visible=False), lifted(seen).steps
    episode.steps.insert(0, before._replace(tracking=replace(before.tracking, distance=2)))
    assert episode.seems_solved == solved


def test_only_the_object_that_goes_furthest_is_judged():
    episode = lifted(7, planned=12)
    episode.plans[0].waypoints.keypoints[1, 1] += 4
    assert episode.seems_solved
