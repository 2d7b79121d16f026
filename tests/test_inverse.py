from contextlib import closing

import numpy as np
import pytest

from subgoal_sac.config import Config, Job
from subgoal_sac.datasets.inverse import GRIP, InverseModel, Trial
from subgoal_sac.envs.episodes import Env
from subgoal_sac.envs.metaworld import MetaWorld
from subgoal_sac.images import resize
from subgoal_sac.training.examples import window
from subgoal_sac.training.rollouts import Episode
from subgoal_sac.training.warm_up import wander

REPEAT = 4


def pixels(frames):
    """They stand in for an encoder's features."""
    return resize(frames, 28, 28).reshape(len(frames), -1)


def random_trial(env, start):
    episode, steps = Episode(start, start), [env.reset(start)]
    while not steps[-1].timed_out:
        episode.actions.append(wander([episode], 4)[0])
        steps.append(env.advance(np.tile(episode.actions[-1], (REPEAT, 1))))
    frames, hand = np.stack([s.frame for s in steps]), np.stack([s.hand for s in steps])
    return Trial(frames, pixels(frames), hand, np.stack(episode.actions))


@pytest.fixture(scope="module")
def model_and_demo():
    settings = Config(render={"camera": "hand"}).env_settings("pick-place")
    with closing(MetaWorld(settings)) as simulator:
        env = Env(simulator)
        return InverseModel([random_trial(env, start) for start in range(10)]), env.demonstrate(99)


def test_the_experts_actions_are_read_off_its_video(model_and_demo):
    model, demo = model_and_demo
    inferred = model.actions(demo.frames, pixels(demo.frames), REPEAT)
    held = window(demo.actions, np.arange(REPEAT)).mean(axis=1)
    assert np.abs(inferred - held)[:, :3].mean() < 0.4 * np.abs(held[:, :3]).mean()
    assert inferred[0, -1] == -1 and inferred[-1, -1] == pytest.approx(GRIP)


def test_a_video_shorter_than_an_action_is_read_too(model_and_demo):
    model, demo = model_and_demo
    frames = demo.frames[10:12]
    (action,) = model.actions(frames, pixels(frames), REPEAT)
    assert np.corrcoef(action[:3], demo.actions[10, :3])[0, 1] > 0.8


@pytest.mark.parametrize(
    ("task", "options", "camera", "infers"),
    [
        ("door-open", {}, "hand", True),
        ("Lift", {}, "hand", True),
        ("door-open", {"demos": {"use_actions": True}}, "hand", False),
        ("door-open", {"demos": {"path": "mine"}}, "corner4", False),
        ("door-open", {"demos": {"path": "mine"}, "render": {"camera": "hand"}}, "hand", True),
        ("door-open", {"render": {"camera": "corner,hand"}}, "corner,hand", False),
        ("door-open", {"guide": {"infer_actions": False}}, "corner4", False),
        ("door-open", {"use_hand": False}, "corner4", False),
        ("faucet-open,faucet-close", {}, "corner4", False),
        ("TwoArmLift", {"render": {"camera": "hand"}}, "hand", False),
        ("gym/Any-v0", {}, "render", False),
    ],
)
def test_actions_are_inferred_only_where_the_first_view_follows_one_hand(
    task, options, camera, infers
):
    config = Job(env_name=task, experiment_name="run", config=Config(**options)).config
    assert (config.render.camera, config.infers_actions) == (camera, infers)
