"""What a Gymnasium env's `render` may give."""

from contextlib import closing

import numpy as np
import pytest
from small_robots import Hand

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.envs.adapters.gym import as_rgb
from subgoal_sac.envs.simulator import build


def picture(kind):
    env = Hand(picture=kind)
    env.reset(seed=0)
    return env.render()


@pytest.mark.parametrize("kind", ["float", "float to 255", "rgba"])
def test_floats_and_rgba_give_the_same_frame(kind):
    np.testing.assert_array_equal(as_rgb(picture(kind), "env"), picture("uint8"), strict=True)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("none", "gave None. Is its render_mode"),
        ("signed", "values from -0.529"),
        ("channels first", r"gave uint8 \[3, 96, 96\]"),
    ],
)
def test_any_other_is_refused_for_what_it_is(kind, message):
    with pytest.raises(UserError, match=message):
        as_rgb(picture(kind), "env")


def test_a_camera_may_be_a_picture_in_the_observation_of_an_env_that_cannot_render():
    env = {"kwargs": '{"layout": "pixels", "picture": "none"}'}
    config = Config(env=env, render={"camera": "pixels/front"}, episode_length=10)
    with closing(build(config.env_settings("gym/small_robots:Hand-v0"))) as simulator:
        simulator.reset(0)
        simulator.step(np.ones(3))
        assert (simulator.render("pixels/front") == 104).all()
