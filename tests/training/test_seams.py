"""The examples of another learner, another embedding and a further input, each trained."""

import signal

import my_embedding
import my_simulator
import numpy as np
import pytest
import torch
from toy import BLIND, TASK, small

from subgoal_sac.config import flatten
from subgoal_sac.runs.checkpoints import Checkpoints
from subgoal_sac.training.trainer import Trainer

pytestmark = pytest.mark.slow

BRIEF = BLIND | {"num_seed_steps": 240, "num_train_steps": 900, "practice.steps": 0}
BRIEF |= {"threshold_for_vgen": 2, "guide.episodes": 1, "save_video": False}


@pytest.fixture
def train(cli, tmp_path):
    my_simulator.write_videos(tmp_path / "videos", 3)

    def run(name, *flags, **keys):
        config = flatten(small(tmp_path) | BRIEF | {"demos.path": "videos"} | keys)
        given = (f"--config.{key}={value}" for key, value in config.items())
        return cli("train", f"--env_name={TASK}", f"--experiment_name={name}", *given, *flags)

    return run


def stored(tmp_path, name):
    return Checkpoints(tmp_path / "runs" / name / "0").newest()


def test_another_learner_and_a_part_with_a_memory_resume_exactly(train, tmp_path, monkeypatch):
    keys = {"parts.agent": "my_agent:SelfImitation", "parts.controller": "my_parts:FromTheStart"}
    assert train("whole", **keys).code == 0
    step = Trainer.step

    def stopping_step(trainer):
        midway = any(episode.steps for episode in trainer.run.runner.running.values())
        if trainer.run.progress.sim_steps > 500 and midway:
            signal.raise_signal(signal.SIGINT)
            return 0
        return step(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", stopping_step)
        assert train("stopped", **keys).code == 130
    halfway = stored(tmp_path, "stopped")
    assert any(each["latest"]["obs"]["memory"] for each in halfway["running"].values())
    assert train("stopped", "--resume", **keys).code == 0
    whole, resumed = (stored(tmp_path, name) for name in ("whole", "stopped"))
    torch.testing.assert_close(whole["policy"]["actor"], resumed["policy"]["actor"], rtol=0, atol=0)
    assert not whole["policy"]["actor"]["weight0"].equal(halfway["policy"]["actor"]["weight0"])
    assert whole["learner"]["sac"]["updates"] == 0 < whole["learner"]["updates"]
    further = whole["learner"]["replay"]["data"]["inputs"][..., -2:]
    assert further[:, 1].any() and not further[:, 0].any()


@pytest.mark.parametrize("keys", [{}, {"use_hand": False}], ids=["waypoints", "keyframes"])
def test_progress_is_measured_in_a_users_embedding(train, tmp_path, cli, keys):
    assert (
        train("own", **keys, **{"embedding.source": f"{__name__}:height", "sac.critics": 3}).code
        == 0
    )
    state = stored(tmp_path, "own")
    replay, sac = state["learner"]["replay"]["data"], state["learner"]["sac"]
    assert len(sac["critics"][0]) == 3
    assert replay["progress"].max() > 0.5 and replay["progress"].min() == 0
    unsolved = (replay["success"] == 0) & (replay["duration"] == 1)
    torch.testing.assert_close(replay["rewards"][unsolved], replay["progress"][:, 1:][unsolved])
    assert "cannot be exported" in cli("export", "--run=runs/own/0", "--out=robot").err


def height(frames):
    return my_embedding.finger(frames)[:, :1]


def one_number(frames):
    return np.zeros(len(frames))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"embedding.source": f"{__name__}:one_number"}, "must give finite values [batch, dim]"),
        ({"embedding.source": "a:b", "embedding.loss": "tcc"}, "is not fitted"),
        ({"parts.agent": "builtins:repr"}, "must return a learner"),
    ],
)
def test_mistakes_are_named(train, keys, message):
    assert message in train("wrong", **keys).err
