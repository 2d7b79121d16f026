"""Gymnasium envs that bend the rules get a right result, or are refused."""

import random
from dataclasses import replace
from functools import partial

import gymnasium
import my_simulator
import numpy as np
import pytest
from common import SLIDER
from toy import BLIND, small
from users_code import Slider

from subgoal_sac import api
from subgoal_sac.config import Config
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.states import from_state, to_state
from subgoal_sac.envs.episodes import Env
from subgoal_sac.envs.factory import Factory
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.envs.simulator import build
from subgoal_sac.evaluation.agent_driver import EpisodeDriver
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.runs.checkpoints import Checkpoints

pytestmark = pytest.mark.slow

CONFIG = Config(episode_length=20, render={"image_size": 32})
SETTINGS = replace(CONFIG.env_settings(SLIDER), proprio="[0:1]")
CREEP = np.tile([2.5, 0], (20, 1))


def env_of(factory, **changes):
    return Env(build(replace(SETTINGS, factory=factory, **changes)))


class Reporter(Slider):
    def __init__(self, info):
        super().__init__()
        self.info = info

    def step(self, action):
        return *super().step(action)[:-1], self.info if action[0] == CREEP[0, 0] else {}


@pytest.mark.parametrize(
    ("value", "solved"),
    [
        ({"task": False, "grasp": True}, False),
        ({"task": np.True_}, True),
        ([False], False),
        (np.float32("nan"), False),
        (np.ones(1), True),
    ],
)
def test_success_is_read_for_what_it_says(value, solved):
    env = env_of(partial(Reporter, {"is_success": value}))
    env.reset(1)
    assert env.step(CREEP[:1]).successes == [solved]


@pytest.mark.parametrize(
    ("info", "message"),
    [
        ({"is_success": {"grasp": True, "lift": False}}, "under 'task'"),
        ({"success": "False"}, "True or False"),
        ({"success": 0.3}, "True or False"),
        ({"goal_achieved": False}, "never had success or is_success.*goal_achieved"),
    ],
)
def test_an_env_that_does_not_say_whether_it_is_solved_is_refused(info, message):
    env = env_of(partial(Reporter, info))
    env.reset(1)
    with pytest.raises(UserError, match=message):
        env.step(CREEP)


class Glitch(Slider):
    def __init__(self, lost_steps=(), lost_resets=0.0):
        super().__init__()
        self.lost_steps, self.lost_resets = lost_steps, lost_resets

    def reset(self, **arguments):
        (seen, info), self.steps = super().reset(**arguments), 0
        return seen * (np.nan if self.np_random.random() < self.lost_resets else 1), info

    def step(self, action):
        (seen, *rest), self.steps = super().step(action), self.steps + 1
        return seen * (np.inf if self.steps in self.lost_steps else 1), *rest


def test_a_reading_that_is_not_finite_holds_its_last_value():
    env = env_of(partial(Glitch, [2]))
    first = env.reset(1).state
    np.testing.assert_allclose(np.ravel(env.step(CREEP[:3]).states - first), [0.5, 0.5, 1.5], 1e-5)


def test_a_first_reading_that_is_not_finite_is_drawn_again_or_refused():
    env = env_of(partial(Glitch, lost_resets=0.3))
    assert np.isfinite([env.reset(start).state for start in range(20)]).all()
    with pytest.raises(UserError, match=r"reading at \[0\].*after a reset"):
        env_of(partial(Glitch, lost_resets=1)).reset(1)


def test_a_reading_that_stays_lost_ends_its_episode_and_then_the_run():
    env = env_of(partial(Glitch, range(3, 20)))
    for start in range(5):
        env.reset(start)
        played = env.step(CREEP)
        assert (played.sim_steps, played.timed_out, played.terminated) == (7, True, False)
    with pytest.raises(UserError, match="5 episodes in a row"):
        env.reset(5)


def test_no_action_that_is_not_finite_reaches_a_simulator():
    made = Glitch()
    env = env_of(lambda: made)
    env.reset(1)
    with pytest.raises(UserError, match="action that is not finite"):
        env.step(np.array([[2, 0], [np.nan, 0]]))
    assert made.steps == 0


class Unseeded(Slider):
    """Its start and its noise come from elsewhere than `np_random`."""

    def __init__(self, draw):
        super().__init__()
        self.draw, self.rng = draw, np.random.default_rng()

    def reset(self, **_):
        self.place = 20 * self.draw(self)
        return np.float32([self.place]), {}

    def step(self, action):
        self.place += self.draw(self)
        return super().step(action)


@pytest.mark.parametrize(
    "draw",
    [
        lambda _: np.random.random(),
        lambda _: random.random(),
        lambda env: env.rng.random(),
        lambda env: float(env.action_space.sample()[1]),
    ],
)
def test_a_start_decides_the_episode_whichever_generator_the_env_uses(draw):
    envs = [env_of(partial(Unseeded, draw)) for _ in range(3)]
    for env, start in zip(envs, (1, 1, 2), strict=True):
        env.reset(start)
    first, again, other = np.hstack([[e.step(CREEP[:1]).state for e in envs] for _ in range(3)])
    assert (first == again).all() and (first != other).all()


@pytest.mark.parametrize(("noisy", "proprio"), [(False, "[0:1]"), (True, "[0:1]"), (True, "")])
def test_an_episode_that_cannot_be_rebuilt_is_dropped(noisy, proprio, caplog, tmp_path):
    (resets := tmp_path / "resets").write_text("")  # A count that outlives a worker.

    class Noisy(Slider):
        def reset(self, **arguments):
            super().reset(**arguments)
            self.place = resets.write_text(resets.read_text() + ".") if noisy else self.place
            return np.float32([self.place]), {}

        def render(self):
            return np.full((64, 64, 3), 255 * np.sin(1e6 * self.place * np.arange(1, 4)) ** 2, "u1")

    def runner_on(pool):
        creep = np.full(CONFIG.chunk_len * 2, 0.05)
        driver = EpisodeDriver(pool, CONFIG)
        driver.choose = lambda _: creep
        return RolloutRunner(pool, driver), driver

    settings = replace(SETTINGS, factory=Factory(Noisy, "", True), proprio=proprio)
    with EnvPool(settings, 2, 1) as pool:
        runner, _ = runner_on(pool)
        runner.begin({0: Episode(0, 7)})
        runner.advance()
        runner.begin({1: Episode(1, 8)})
    stored = {
        env: from_state(Episode, to_state(episode)) for env, episode in runner.running.items()
    }
    with EnvPool(settings, 2, 1) as pool:
        runner, driver = runner_on(pool)
        runner.running = stored
        runner.restore([driver.history(episode) for episode in stored.values()])
    assert runner.idle_envs() == ([0, 1] if noisy else [])
    assert ("with one seed differ" in caplog.text) == noisy


def test_a_noisy_env_finishes_episodes_that_are_longer_than_the_time_between_validations(tmp_path):
    class Shaky(my_simulator.Reach):
        def step(self, action):
            self.finger = self.finger + random.SystemRandom().gauss(0, 0.005)
            return super().step(action)[0], 0.0, False, False, {"is_success": False}

    my_simulator.write_videos(tmp_path / "videos", 3)
    config = small(tmp_path) | BLIND | {"episode_length": 100, "num_seed_steps": 200}
    config |= {"num_train_steps": 1300, "switch.check_frequency": 100, "save_video": False}
    run = api.train(Shaky, demos=tmp_path / "videos", config=config)
    state = Checkpoints(run.folder).newest()
    warm_up, dropped_once = 2, 4
    assert state["progress"]["episodes"] == warm_up + dropped_once + 8
    assert state["learner"]["replay"]["data"]["length"].tolist() == [25] * (warm_up + 8)


class Nested(Slider):
    def reset(self, **arguments):
        super().reset(**arguments)
        return {"agent": {"qpos": np.arange(3), "qvel": np.ones(2)}, "arm.tip": [7]}, {}


def test_proprio_reaches_nested_keys():
    env = env_of(Nested, proprio="agent/qpos[1:],agent.qvel,arm.tip")
    assert env.reset(1).state.tolist() == [1, 2, 1, 1, 7]
    with pytest.raises(UserError, match="agent/qpos, agent/qvel"):
        env_of(Nested, proprio="agent").reset(1)


def test_gymnasium_029_does_not_end_episodes_at_once(monkeypatch):
    """A stand-in for its `make`, which takes any number for a limit, even -1."""

    class TimeLimit(gymnasium.Wrapper):
        def step(self, action):
            seen, reward, terminated, _, info = self.env.step(action)
            return seen, reward, terminated, self.limit <= 1, info

    def make(_, max_episode_steps, **options):
        TimeLimit.limit = max_episode_steps
        return TimeLimit(Slider(**options))

    monkeypatch.setattr(gymnasium, "make", make)
    env = env_of(None)
    env.reset(1)
    assert env.step(CREEP).sim_steps == 20
