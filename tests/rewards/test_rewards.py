import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from subgoal_sac.config import Config, EmbeddingConfig
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import Outcomes
from subgoal_sac.rewards.losses import Experience
from subgoal_sac.rewards.model import RewardModel
from subgoal_sac.rewards.progress import KeyframeProgress
from subgoal_sac.rewards.terms import Tracked, reward_terms

LINE = KeyframeProgress(np.linspace(0, 1, 8)[:, None], epsilon=0.2)


@given(st.lists(st.integers(0, 97), min_size=2, max_size=30))
def test_on_a_line_the_tracker_matches_a_naive_model(positions):
    path = np.array(positions) / 97
    expected = [max(k for k in range(8) if position > (k - 0.2) / 7) for position in path]
    assert LINE.passed(path[:, None]).tolist() == expected
    np.testing.assert_allclose(LINE(path[:, None]), path, atol=1e-9)


@given(st.integers(0, 1000), st.integers(2, 9), st.integers(1, 4), st.booleans())
def test_progress_is_bounded_and_is_whole_at_the_last_keyframe(seed, count, dim, repeat_keyframe):
    rng = np.random.default_rng(seed)
    targets = rng.normal(size=(count, dim))
    if repeat_keyframe:
        targets[1] = targets[0]
    tracker, paths = KeyframeProgress(targets, 0.2), rng.normal(size=(3, 20, dim))
    paths[:, -1] = targets[-1]
    passed, progress = tracker.passed(paths), tracker(paths)
    assert ((progress >= 0) & (progress <= 1)).all()
    assert (passed[:, -1] == count - 1).all(), "a missed subgoal must not block the last"
    np.testing.assert_allclose(progress[:, -1], 1)


def along_the_line(path, passed):
    distance = LINE.distance(path, passed)
    return Tracked(passed, distance, LINE(path))


def terms_of(path, success, duration):
    path = np.array(path, float)[None, :, None]
    outcomes = Outcomes(np.array([np.count_nonzero(duration)]), *np.array([[duration], [success]]))
    terms = reward_terms(along_the_line(path, LINE.passed(path)), 7, outcomes, 0.95)
    return {name: values[0] for name, values in terms.items()}


def test_terms_of_a_worked_episode():
    terms = terms_of([0, 1.5 / 7, 6 / 7, 1, 0], success=[0, 0, 0.5, 0], duration=[1, 1, 0.5, 0])
    assert terms["progress"] == pytest.approx([1.5 / 7, 6 / 7, 0.5 * 1.5, 0])
    assert terms["distance"] == pytest.approx([-0.5, -1, 0, 0])
    assert terms["hit"].tolist() == [1, 5, 0, 0]
    assert terms["finish"].tolist() == [0, 0, 1, 0]
    assert not terms["shortcut"].any()


@given(st.floats(-1, 1), st.floats(-1, 1), st.booleans())
def test_a_solved_step_never_earns_less_than_one_that_is_not(solved_at, failed_at, ends):
    def earned(progress, success):
        tracked = Tracked(*np.zeros((2, 1, 2), int), np.array([[0, progress]]))
        outcomes = Outcomes(
            np.ones(1), np.ones((1, 1)), np.array([[success]]), None, np.array([ends])
        )
        return reward_terms(tracked, 7, outcomes, 0.95)["progress"].item()

    assert earned(solved_at, 1.0) >= earned(failed_at, 0.0) == failed_at


def test_a_solved_step_earns_more_near_the_plans_end():
    terms = terms_of([0, 1, 0.5, 0], success=[1, 1, 1], duration=[1, 1, 1])
    assert terms["progress"] == pytest.approx([1.5, 1.375, 1.25])


def test_success_with_few_subgoals_is_a_shortcut():
    terms = terms_of([0, 0.3, 0.3], success=[1, 1], duration=[1, 1])
    assert (terms["shortcut"].tolist(), terms["finish"].tolist()) == ([0, -1], [0, 0])


def curve(length, rng):
    time = np.linspace(0, 1, length)[:, None]
    clean = 3 * np.cos(time * np.arange(1, 17) / 4 + np.arange(16))
    return (clean + rng.normal(0, 0.05, clean.shape)).astype(np.float16)


def fitted(loss, failures):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    demos = [curve(length, rng) for length in (30, 41, 52, 63)]
    config = Config(embedding=EmbeddingConfig(loss=loss, input_noise=0.2, coarse_noise=0.4))
    model = RewardModel(config, np.stack([keyframes(demo, 8) for demo in demos]))
    model.fit(demos, Experience(failures, failures[:0], np.zeros(0)), 300, rng)
    return model


def progress_along(model, features):
    steps = np.ones((1, len(features) - 1))
    outcomes = Outcomes(np.array([steps.size]), steps, 0 * steps)
    return model.label(model.track(features[None]), outcomes).terms["progress"][0]


@pytest.mark.parametrize("loss", ["time", "tcc"])
@pytest.mark.slow
def test_progress_rises_along_an_unseen_demo(loss):
    demo = curve(40, np.random.default_rng(1))
    progress = progress_along(fitted(loss, demo[:0]), demo)
    assert np.abs(progress - np.linspace(0, 1, 40)[1:]).max() < 0.15


@pytest.mark.slow
def test_a_look_alike_stops_paying_once_it_is_seen_to_fail():
    cheat = curve(40, np.random.default_rng(1))[-5:]
    cheat[:, :3] += 3
    assert progress_along(fitted("time", cheat[:0]), cheat).mean() > 0.6
    assert progress_along(fitted("time", cheat), cheat).mean() < 0.1


@given(st.integers(1, 30), st.floats(0, 1), st.floats(0.5, 0.99), st.sampled_from([0.25, 1.0]))
def test_finishing_out_earns_hovering_however_an_episode_ends(steps, near, discount, last):
    def value(success, terminated, runs_on):
        """Reaches `near` in `steps`, and stays there for as long as the episode runs."""
        length = steps + 2000 * runs_on
        path = np.interp(np.arange(length + 1), [0, steps], [0, near])[None, :, None]
        duration = np.ones((1, length))
        duration[0, -1] = last
        flags = success * (np.arange(length) >= steps - 1) * duration
        outcomes = Outcomes(np.array([length]), duration, flags, None, np.array([terminated]))
        passed = np.floor(7 * path[..., 0]).astype(int)
        terms = reward_terms(along_the_line(path, passed), 7, outcomes, discount)
        return (terms["progress"] + terms["success"])[0] @ discount ** np.arange(length)

    unsolved = max(value(False, False, True), value(False, True, False))
    assert min(value(True, True, False), value(True, False, True)) > unsolved
