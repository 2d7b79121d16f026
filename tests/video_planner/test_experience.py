from types import SimpleNamespace

import numpy as np
import pytest

from subgoal_sac.config import Config
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.plans import Tracking
from subgoal_sac.core.states import from_state, to_state
from subgoal_sac.video_planner import experience
from subgoal_sac.video_planner.experience import SUCCESSES, Experience, Success

CONFIG, NO_GRIPPER = Config(episode_length=40), np.zeros(0)


def episode(successes):
    seen = [Tracking(np.full((1, 2), time), np.array([time != 1])) for time in range(11)]
    steps = [SimpleNamespace(pose=np.array([time]), tracking=x) for time, x in enumerate(seen)]
    played = {"sim_steps": [4] * 10, "successes": successes, "taught": [0] * 10}
    return Episode(0, 0, 0, True, frames=[np.zeros((4, 4, 3), "u1")] * 11, steps=steps, **played)


def test_a_success_is_kept_until_just_after_it_and_a_failure_only_for_its_frames():
    kept = Experience()
    kept.add(episode([0] * 10), CONFIG, 1, NO_GRIPPER)
    kept.add(episode([0, 0, 0, 2, 4, 4, 0, 0, 0, 0]), CONFIG, 1, NO_GRIPPER)
    (success,) = from_state(Experience, to_state(kept)).best()
    assert len(kept.videos) == 2 and success.poses.ravel().tolist() == [0, 1, 2, 3, 4, 5]
    np.testing.assert_array_equal(success.track[:3, 0, 0], [0, np.nan, 2])


@pytest.mark.parametrize(
    ("successes", "last", "on_edge"),
    [([0, 1] + [0] * 8, 2, False), ([0] + [4] * 9, 4, False), ([0] * 9 + [1], 10, True)],
    ids=["in passing", "lasting", "as the episode ends"],
)
def test_a_success_ends_within_the_goal_if_it_shows_where_that_is(successes, last, on_edge):
    kept, played = Experience(), episode(successes)
    played.actions = [np.zeros(1)] * 10
    kept.add(played, CONFIG, 1, NO_GRIPPER)
    assert (kept.best()[0].poses[-1], kept.best()[0].on_edge) == (last, on_edge)


def test_a_success_keeps_the_grippers_command_and_not_its_reading():
    kept, played = Experience(), episode([0, 0, 0, 2, 4, 4, 0, 0, 0, 0])
    played.actions = [np.array([0, grip]) for grip in [1, 1, -0.2, -1, 1] * 2]
    kept.add(played, CONFIG, 1, np.array([7, 3, -0.7]))
    assert kept.best()[0].poses.ravel().tolist() == [7, 7, 7, 3, 3, 7]


def test_the_best_are_the_latest_that_stayed_solved_longest_and_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(experience, "FRAME_BYTES", 2000)
    kept = Experience()
    for lasting in [10] * 50 + [2, 6] * SUCCESSES:
        kept.add(episode([0] * (10 - lasting) + [4] * lasting), CONFIG, 1, NO_GRIPPER)
    assert [each.merit for each in kept.best()] == [24] * (SUCCESSES // 2)
    assert len(kept.videos) == 4


@pytest.mark.parametrize(
    ("demos", "own", "count"),
    [(0, 0, 20), (0.25, 0.3, 10), (0.25, 0.1, 4), (0.2, 0.8, 15), (0.8, 0.8, 0), (0.9, 0, 0)],
)
def test_successes_are_learned_only_as_far_as_they_outdo_the_demos_plans(demos, own, count):
    experience = Experience(successes=[Success(None, None, merit) for merit in range(20)])
    learned = experience.worth_learning(demos, own)
    assert [each.merit for each in learned] == list(range(19, 19 - count, -1))
