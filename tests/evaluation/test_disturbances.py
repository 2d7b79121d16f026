from contextlib import closing, contextmanager
from dataclasses import replace

import gymnasium
import mujoco
import numpy as np
import pytest
from users_code import Slider

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.plans import Correction
from subgoal_sac.core.records import EpisodeOptions
from subgoal_sac.envs.episodes import Env
from subgoal_sac.envs.simulator import build
from subgoal_sac.perception.camera import TrainedView, corrected

pytestmark = pytest.mark.slow

MOVE = EpisodeOptions("low_dim", disturb="move_object")
SETTINGS = Config(render={"image_size": 32}).env_settings("push")


@contextmanager
def opened(task, **changes):
    named = {"name": task} if isinstance(task, str) else {"name": "gym/own", "factory": task}
    camera = {"push": "corner4,hand", "Stack": "agentview"}.get(task, "hand")
    settings = replace(SETTINGS, camera="render" if "factory" in named else camera, **named)
    with closing(build(replace(settings, **changes))) as simulator:
        yield Env(simulator)


def idle(env, start, options=MOVE, steps=20):
    env.reset(start, options, 0)
    return np.array(env.step(np.zeros((steps, len(env.spec().low))), 0).states)


@pytest.mark.parametrize(
    ("task", "place"),
    [("push", 4), ("box-close", 4), ("plate-slide", 4), ("Stack", 19)],
)
def test_the_object_jumps_after_12_steps_in_a_direction_that_the_start_decides(task, place):
    with opened(task) as env:
        calm = [idle(env, start, EpisodeOptions("low_dim")) for start in (1, 2)]
        first, second, again = (idle(env, start) for start in (1, 2, 1))
    np.testing.assert_array_equal(first[:12], calm[0][:12])
    np.testing.assert_array_equal(first, again)
    jumps = np.subtract([first, second], calm)[:, [12, -1], place : place + 3]
    np.testing.assert_allclose(np.linalg.norm(jumps, axis=2), 0.06, atol=0.003)
    assert np.abs(jumps[:, -1, 2]).max() < 0.003 < np.abs(jumps[0] - jumps[1]).max()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("door-open", "no free object"),
        ("reach", "no free object"),
        ("Door", "no free object"),
        ("disassemble", "no direction"),
        (Slider, r"method move_object\(rng\)"),
    ],
)
def test_a_task_whose_object_cannot_move_is_refused(task, message):
    with opened(task) as env, pytest.raises(UserError, match=message):
        idle(env, 1)


class Ledge(Slider):
    """A cube has a drop to its left, a thin wall ahead and the goal behind it."""

    def __init__(self):
        super().__init__()
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
        self.model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody>
            <geom type="box" size=".2 .2 .1" pos=".18 0 -.1"/>
            <geom type="box" size=".2 .001 .1" pos="0 .03 0"/>
            <body pos="0 0 .01"><freejoint/><geom type="box" size=".01 .01 .01"/></body>
            </worldbody></mujoco>""")
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        mujoco.mj_resetData(self.model, self.data)
        self.steps = self.place = 0
        return np.zeros(4), {}

    def step(self, action):
        mujoco.mj_step(self.model, self.data, 25)
        self.steps += 1
        seen = np.r_[self.data.qpos[:3], self.steps]
        return seen, 0.0, False, False, {"success": seen[1] < -0.04}


def test_the_object_neither_falls_nor_crosses_a_wall_nor_solves_the_task():
    with opened(Ledge) as env:
        x, y, z, steps = np.transpose([idle(env, start)[-1] for start in range(12)])
    np.testing.assert_allclose(np.hypot(x, y), 0.06, atol=0.001)
    assert (x > 0).all() and (y > -0.04).all() and (y < 0.02).all() and (z > 0.009).all()
    assert (steps == 20).all() and len(set(y)) == 12


def test_an_env_may_move_its_own_object():
    class Jumpy(Slider):
        def move_object(self, rng):
            self.place = 50 + rng.random()

    with opened(Jumpy) as env:
        places = idle(env, 1)[:, 0]
    assert places[11] == 0 and 48 < places[12] < 49


def test_a_bumped_camera_is_off_for_one_episode_and_can_be_aligned():
    with opened("push", camera="corner4", image_size=112) as env:
        clips = np.stack([env.demonstrate(start).frames[:48:8] for start in range(3)])
        plain = env.reset(9).frame
        bumped = env.reset(9, EpisodeOptions(disturb="bump_camera")).frame
        np.testing.assert_array_equal(env.reset(9).frame, plain)
    view = TrainedView.of(clips)
    assert view.correction(plain) == Correction()
    aligned = corrected(bumped, view.correction(bumped))
    before, after = (
        np.abs(x - plain.astype(int))[view.workspace].mean() for x in (bumped, aligned)
    )
    assert after < before / 3
    with opened(Slider) as env, pytest.raises(UserError, match="no camera that bump_camera can"):
        env.reset(1, EpisodeOptions(disturb="bump_camera"))


def test_a_covered_camera_shows_only_the_first_frame():
    with opened("push") as env:
        first = env.reset(1, EpisodeOptions(disturb="cover_camera")).frame
        later = np.array(env.step(np.zeros((2, 4)), 2).frames)
        assert first.any() and later.shape == (2, *first.shape) and not later.any()
        env.reset(1)
        assert env.step(np.zeros((1, 4))).frame.any()
        with pytest.raises(UserError, match="move_object or cover_camera or bump_camera"):
            env.reset(1, EpisodeOptions(disturb="shake"))
