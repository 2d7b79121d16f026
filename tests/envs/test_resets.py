"""Gymnasium envs whose flags and pictures, around a reset, are not the episode's own."""

import random
from collections import deque
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from common import SLIDER
from users_code import Slider

from subgoal_sac import api
from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.envs.episodes import Env
from subgoal_sac.envs.simulator import build

SETTINGS = replace(Config(render={"image_size": 64}).env_settings(SLIDER), proprio="[0:1]")
PUSH = np.tile([6.0, 0], (20, 1))


def env_of(factory):
    return Env(build(replace(SETTINGS, factory=factory)))


def shown(frame):
    return frame[44, :, 0].argmax()


class Patient(Slider):
    """An idle action leaves it where it is."""

    def step(self, action):
        return super().step(action if action[0] else np.float32([2, 0]))


class ResetsItself(Patient):
    def __init__(self, key, pack):
        super().__init__()
        self.key, self.pack = key, pack

    def step(self, action):
        seen, reward, _, _, info = super().step(action)
        if not info["is_success"]:
            return seen, reward, False, False, info
        final = {"is_success": False, self.key: seen, "final_info": self.pack(info)}
        return self.reset()[0], reward, True, False, final


@pytest.mark.parametrize(
    ("key", "pack"), [("final_obs", dict), ("final_observation", lambda info: np.array([info]))]
)
def test_an_env_that_resets_itself_ends_with_its_own_flag_reading_and_picture(key, pack):
    env = env_of(partial(ResetsItself, key, pack))
    result = env.reset(1)
    while not result.ended:
        result = env.step(PUSH[:1])
    assert (result.successes, result.state[0]) == ([True], 56)
    assert shown(result.frame) >= 52


class Latches(Patient):
    solved = False

    def __init__(self, jitter):
        super().__init__()
        self.jitter = jitter

    def reset(self, **arguments):
        seen, info = super().reset(**arguments)
        return seen + self.jitter * random.SystemRandom().random(), info

    def step(self, action):
        *rest, info = super().step(action)
        self.solved |= info["is_success"]
        return *rest, {"is_success": self.solved}


@pytest.mark.parametrize("jitter", [0, 1])
def test_a_flag_that_reset_does_not_clear_is_refused(jitter):
    env = env_of(partial(Latches, jitter))
    env.reset(1)
    assert env.step(PUSH).successes[-1]
    with pytest.raises(UserError, match=r"Let reset\(\) clear"):
        env.reset(2)
        env.step(PUSH)


class OftenSolved(Patient):
    def reset(self, **arguments):
        super().reset(**arguments)
        self.place = 56 if self.place < 10 else self.place
        return np.float32([self.place]), {}


def test_starts_that_are_already_solved_are_drawn_again_and_no_others():
    env, clean = env_of(OftenSolved), env_of(Patient)
    ours, theirs = (np.ravel([e.reset(start).state for start in range(20)]) for e in (env, clean))
    assert ours.max() <= 20
    np.testing.assert_array_equal(ours == theirs, theirs >= 10)


class Lagging(Patient):
    def __init__(self, lag, one_start=False):
        super().__init__()
        self.place, self.one_start = 0, one_start
        self.pipeline = deque([super().render()], lag + 1)

    def reset(self, *, seed=None):
        answer = super().reset(seed=0 if self.one_start else seed)
        self.pipeline.append(super().render())
        return answer

    def step(self, action):
        answer = super().step(action)
        self.pipeline.append(super().render())
        return answer

    def render(self):
        return self.pipeline[0]


class Buffered(Patient):
    """Each picture is the one that was last asked for."""

    waiting = None

    def render(self):
        given, self.waiting = self.waiting, super().render()
        return self.waiting if given is None else given


@pytest.mark.parametrize(
    ("factory", "lag"),
    [(Patient, 0), (partial(Lagging, 1), 1), (partial(Lagging, 3, True), 3), (Buffered, 1)],
)
def test_an_episode_begins_with_its_own_picture(factory, lag):
    env = env_of(factory)
    for start in range(3):
        first = env.reset(start)
        assert shown(first.frame) == round(first.state[0])
        env.step(PUSH)
    assert env.spec().lag == lag


class Noisy(gymnasium.Wrapper):
    def reset(self, *, seed=None):
        seen, info = self.env.reset(seed=seed)
        return seen + 0.01 * random.SystemRandom().random(), info


def test_a_real_robots_stale_picture_is_refused_and_its_one_start_is_noticed():
    def play(factory):
        env = env_of(lambda: Noisy(factory()))
        for start in range(4):
            env.reset(start)
            env.step(PUSH)
        return env.spec()

    one_start, several = play(partial(Lagging, 0, True)), play(Patient)
    assert (one_start.repeatable, one_start.starts, several.starts) == (False, 1, 0)
    with pytest.raises(UserError, match=r"stale after a reset.*settle_steps"):
        play(partial(Lagging, 1))


def test_an_env_that_may_be_a_real_robot_gets_only_the_policys_actions():
    made = Latches(jitter=1)
    made.step = lambda _: pytest.fail("It was sent an action.")
    env_of(lambda: made).reset(1)


class OldStep(Slider):
    def step(self, action):
        seen, reward, ended, _, info = super().step(action)
        return seen, reward, ended, info


class OldReset(Slider):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class Seedless(Slider):
    def reset(self):
        return super().reset()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("kind", [OldStep, OldReset, Seedless])
def test_old_gyms_forms_are_refused_with_the_one_that_is_needed(kind, wrapped):
    spec = gymnasium.envs.registration.EnvSpec("Old-v0", lambda: kind(), max_episode_steps=9)
    with pytest.raises(UserError, match=r"old Gym.*terminated, truncated, info"):
        env = env_of(partial(gymnasium.make, spec) if wrapped else kind)
        env.reset(1)
        env.step(PUSH)


@pytest.mark.slow
@pytest.mark.parametrize(("kwargs", "starts"), [({"fault": "one start"}, 1), ({}, 6)])
def test_a_score_says_how_many_starts_it_is_of(kwargs, starts, caplog):
    def idle(batch):
        return np.zeros((len(batch["seed"]), 4, 3))

    config = {"env.kwargs": kwargs, "episode_length": 4}
    result = api.evaluate(idle, "gym/small_robots:Hand-v0", config=config, episodes=6, num_envs=1)
    assert (result["episodes"], result["starts"]) == (6, starts)
    assert (result["success_high"] > 0.7) == ("of one start" in caplog.text) == (starts == 1)
