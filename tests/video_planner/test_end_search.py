from dataclasses import replace

import numpy as np
import pytest

from subgoal_sac.config import Config
from subgoal_sac.core.plans import Situation
from subgoal_sac.training.path_search import PathSearch
from subgoal_sac.video_planner.planner import SubgoalPlanner
from subgoal_sac.video_planner.prior import Prior

STEP = 0.1  # of the pose, in an agent step


def learned(depth, sweeps=()):
    """The hand goes to a goal whose keypoint shows its x, and not its y."""
    goals = np.random.default_rng(0).normal([1, 1], [0.3, depth], (20, 2))
    paths = np.linspace(0, 1, 12)[:, None] * goals[:, None]
    tracks = np.tile((goals * [50, 0])[:, None, None], (1, 12, 1, 1))
    course = paths, tracks, np.array([0, 11]), np.zeros(20, int)
    prior = Prior(*course, np.full(2, 1 / STEP), np.zeros(12))
    return PathSearch(sweeps=list(sweeps)).refit(prior, Config())


def planned(prior):
    still, pictures = np.zeros(2), np.zeros((20, 2, 1))
    start = Situation(None, None, still, still, np.array([[50.0, 0]]), np.ones(1, bool))
    return SubgoalPlanner(prior, pictures, pictures, None, None).plan(start, None).waypoints


def test_a_plan_sweeps_the_depth_that_the_camera_does_not_show_and_comes_back():
    prior = learned(depth=0.25)
    plain, searching = planned(replace(prior, sweep=None)), planned(prior)
    swept = searching.poses[len(plain.poses) :] - plain.poses[-1]
    assert searching.swept == len(swept) and (searching.progress[-len(swept) :] == 1).all()
    assert swept[:, 1].min() < -0.25 and swept[:, 1].max() > 0.25
    assert np.abs(swept[:, 0]).max() < 0.05
    np.testing.assert_allclose(swept[-1], 0)


@pytest.mark.parametrize(
    ("depth", "sweeps", "searches"),
    [(0.02, [], False), (0.25, [0] * 30, False), (0.25, [0, 0, 1] * 10, True)],
    ids=["the end is known", "searching never found the goal", "it often did"],
)
def test_it_searches_only_where_that_helps(depth, sweeps, searches):
    assert bool(planned(learned(depth, sweeps)).swept) == searches
