"""A run goes on only with the env and the videos that it began with, and stops only if solved."""

import shutil
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest import mock

import gymnasium
import my_simulator
import numpy as np
import pytest
from toy import BLIND, BRIEF, TASK, rows, small

from subgoal_sac import api
from subgoal_sac.config import Config, Job
from subgoal_sac.envs.factory import Factory
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import scores
from subgoal_sac.runs import run_files, validations
from subgoal_sac.training import inputs
from subgoal_sac.training.evaluator import Evaluator
from subgoal_sac.training.trainer import Trainer

pytestmark = pytest.mark.slow

make_env = partial(gymnasium.make, "my_simulator:Reach-v0", render_mode="rgb_array")


def test_train_refuses_to_pass_an_old_run_off_as_one_of_another_env_or_other_videos(tmp_path):
    videos = tmp_path / "videos"
    my_simulator.write_videos(videos, 3)
    config = small(tmp_path) | BRIEF | {"env.proprio": "", "cores": 1, "save_video": False}
    config |= {"num_train_steps": 60, "num_seed_steps": 60}
    run = api.train(make_env, demos=videos, config=config)
    place = {"save_dir": config["save_dir"]}
    assert api.train(make_env, config=place) == run, "the other keys are the stored ones"

    for key, value, message in (
        ("switch.guard", False, "has finished"),
        ("num_train_steps", 9, "past"),
    ):
        with pytest.raises(api.UserError, match=message):
            api.train(make_env, config=place | {key: value})

    def mirrored():
        env = make_env()
        return gymnasium.wrappers.TransformAction(env, np.negative, env.action_space)

    with pytest.raises(api.UserError, match="These differ: the env's class, the picture of"):
        api.train(mirrored, demos=videos, config=config)
    first, second, _ = sorted(videos.iterdir())
    shutil.copy(first, second)
    with pytest.raises(api.UserError, match="These differ: demo 1 of"):
        api.train(make_env, demos=videos, config=config)


@pytest.mark.parametrize("use_success_flag", [True, False])
def test_training_saves_and_stops_when_its_camera_goes_black(tmp_path, use_success_flag):
    marker = tmp_path / "covered"

    def make():
        env = make_env()
        render = env.unwrapped.render
        env.unwrapped.render = lambda: render() * (not marker.exists())
        return env

    my_simulator.write_videos(tmp_path / "videos", 3)
    config = small(tmp_path) | BLIND | {"use_success_flag": use_success_flag, "cores": 1}
    config |= {"num_seed_steps": 120, "num_train_steps": 1200, "threshold_for_vgen": 2}
    step = Trainer.step

    def covering(trainer):
        if trainer.run.progress.sim_steps > 200:
            marker.touch()
        return step(trainer)

    stopping = pytest.raises(api.UserError, match=r"picture is black.* Saved at step [2-6]\d\d:")
    with mock.patch.object(Trainer, "step", covering), stopping:
        api.train(make, demos=tmp_path / "videos", config=config, experiment_name="x")
    assert not (tmp_path / "runs/x/0/checkpoints/best.pt").exists()
    marker.unlink()
    run = api.train(make, demos=tmp_path / "videos", config=config, experiment_name="x")
    assert int(rows(run.folder)[-1]["sim_steps"]) >= 1200


def test_a_resume_with_a_lower_threshold_switches_without_waiting_for_an_evaluation(tmp_path):
    my_simulator.write_videos(tmp_path / "videos", 3)
    config = small(tmp_path) | BLIND | {"cores": 1, "num_seed_steps": 120, "practice.steps": 0}
    config |= {"switch.check_frequency": 0, "num_train_steps": 240, "threshold_for_vgen": 2}
    api.train(TASK, demos=tmp_path / "videos", config=config)
    config |= {"num_train_steps": 600, "threshold_for_vgen": 0}
    run = api.train(TASK, demos=tmp_path / "videos", config=config)
    assert [row["plan_source"] for row in rows(run.folder)] == ["demo", "video"]


def test_an_env_that_ignores_its_seed_is_still_the_same_env(tmp_path):
    class Unseeded(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset()

    config = Config(save_dir=str(tmp_path), env={"proprio": "finger"}, episode_length=20)
    job = Job(env_name="gym/own", experiment_name="own", config=config)
    settings = job.config.env_settings(job.env_name)
    factory = Factory(lambda: Unseeded(make_env()), "", same_python=True)
    with EnvPool(replace(settings, factory=factory), 1, 1) as pool:
        inputs.record(job, pool, {"the env's class": "Unseeded"})
        inputs.check(job, pool, {"the env's class": "Unseeded"})
        with pytest.raises(api.UserError, match=r"These differ: the env's class\. "):
            inputs.check(job, pool, {"the env's class": "Other"})


def test_a_lucky_validation_does_not_end_a_run(monkeypatch):
    starts = []

    def validate(_policy, _pool, episodes, *_):
        starts.extend(episode.start for episode in episodes)
        return [True] * 18 + [False] * 7

    monkeypatch.setattr(scores, "validate", validate)
    job = Job(env_name="reach", experiment_name="reach", config={"stop_when_solved": 0.95})
    policy = SimpleNamespace(switched=True)
    evaluator = Evaluator(job, None, [], False, None)
    evaluator.validate(policy)
    confirmed = [evaluator.confirm(policy, *each) for each in [(1, 0), (1, 1), (0.9, 2)]]
    assert confirmed == [0.72, 0.72, None]
    assert len(set(starts)) == len(starts) == 20 + 50 + 50
    row = {"plan_source": "video", "validation_success_rate": "1.0"}
    for confirmed, solved in (0.72, False), ("", False), ("0.96", True):
        assert run_files.is_solved(row | {run_files.CONFIRMED: confirmed}, job.config) == solved
    assert run_files.is_solved(row, job.config), "an earlier release's run stays finished"


def test_a_check_is_followed_by_an_evaluation_only_once_it_is_confirmed(tmp_path, monkeypatch):
    my_simulator.write_videos(tmp_path / "videos", 3)
    confirmations = iter([0.5, 0.5, 1.0])
    monkeypatch.setattr(scores, "validate", lambda *_: [True])
    monkeypatch.setattr(
        Evaluator,
        "confirm",
        lambda _, models, *__: next(confirmations) if models.switched else None,
    )
    config = small(tmp_path) | BLIND | {"cores": 1, "save_video": False, "stop_when_solved": 0.9}
    config |= {"num_seed_steps": 60, "switch.check_frequency": 100, "num_train_steps": 2000}
    config["practice.early_switch"] = 0
    run = api.train(TASK, demos=tmp_path / "videos", config=config)
    (last,) = rows(run.folder)
    assert last["confirmed_success_rate"] == "1.0" and int(last["sim_steps"]) < 2000
    checked = [check.sim_steps for check in validations.read(run.folder)]
    assert checked == sorted(set(checked)), "no step has two scores"
