"""A carrying task, really learned from videos. Later frames and generated ones must steer it."""

import shutil
from dataclasses import replace
from pathlib import Path

import carrying
import gymnasium
import numpy as np
import pytest
import tabletop
import yaml
from common import ENCODER
from toy import load_export, play, rows, small

from subgoal_sac import api
from subgoal_sac.core.episode import Episode
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import scores
from subgoal_sac.runs.saved_models import load_models

pytestmark = pytest.mark.slow

TWICE_THE_TIME = {"episode_length": 240}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    carrying.write_videos(folder := tmp_path_factory.mktemp("videos"))
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory, videos):
    config = small(tmp_path_factory.mktemp("carry")) | {
        "encoder.name": ENCODER,
        "encoder.precision": "auto",
        "num_seed_steps": 2000,
        "practice.steps": 10_000,
        "practice.refit_frequency": 2000,
        "num_train_steps": 12_000,
        "switch.check_frequency": 2000,
        "demos.check": False,
        "quick_evaluation": True,
    }
    return api.train(carrying.TASK, demos=videos, config=config, device="cpu")


def score(run, config=None, episodes=10, **options):
    return api.evaluate(run.folder, config=config, episodes=episodes, num_envs=1, **options)


def test_it_learns_to_carry_on_generated_plans(run):
    last = rows(run.folder)[-1]
    assert run.success_rate >= 0.9
    assert (last["generated_share"], last["refused_share"]) == ("1.0", "0.0")


def test_it_recovers_from_a_moved_object_by_planning_again(run):
    moved = score(run, TWICE_THE_TIME, disturb="move_object")
    assert moved["success_rate"] >= 0.8
    assert all(row["replans"] for row in moved["rollouts"])
    held = score(run, TWICE_THE_TIME | {"tracker.replan": False}, disturb="move_object")
    assert held["success_rate"] <= 0.2 and held["replans"] == 0


def test_only_later_frames_can_tell_it_where_the_object_went(run):
    class Covered(carrying.Carry):
        def reset(self, **options):
            self.steps = 0
            return super().reset(**options)

        def step(self, action):
            if self.steps == 12:
                self.move_object(self.np_random)
            self.steps += 1
            return super().step(action)

        def render(self):
            return super().render() * (self.sees or not self.steps)

    policy, env = api.load_policy(run.folder), gymnasium.wrappers.TimeLimit(Covered(), 240)
    Covered.sees = True
    assert sum(play(policy, env, seed)[0] for seed in range(100, 110)) >= 8
    Covered.sees = False
    with pytest.raises(api.UserError, match="picture is black"):
        play(policy, env, 100)
    assert env.unwrapped.steps == 4, "it takes no step on a picture that it cannot use"


@pytest.mark.parametrize("exported", [False, True])
def test_a_policy_stops_on_a_bad_camera_and_names_the_cause(run, cli, exported):
    class Faulty(carrying.Carry):
        def reset(self, **options):
            found, self.first = super().reset(**options), super().render()
            return found

        def render(self):
            return self.fault(super().render(), self.first)

    assert not exported or cli("export", f"--run={run.folder}", "--out=robot").code == 0
    policy = load_export(Path("robot")) if exported else api.load_policy(run.folder)
    env = gymnasium.wrappers.TimeLimit(Faulty(), 120)
    for cause, env.unwrapped.fault in {
        "black": lambda frame, _: 0 * frame,
        "frozen": lambda _, first: first,
        "red and blue swapped": lambda frame, _: frame[..., ::-1],
        "upside down": lambda frame, _: frame[::-1],
        "not of the scene": lambda *_: tabletop.scenery()[:64, :64] ** 2,
    }.items():
        with pytest.raises(ValueError, match=cause):
            play(policy, env, 100)
        assert np.abs(env.unwrapped.hand - [0.5, 0.12]).max() < 0.4


def test_it_works_in_other_light(run):
    class Dim(carrying.Carry):
        def render(self):
            return (super().render() * [0.6, 0.5, 0.4]).astype(np.uint8)

    policy, env = api.load_policy(run.folder), gymnasium.wrappers.TimeLimit(Dim(), 120)
    assert sum(play(policy, env, seed)[0] for seed in range(100, 110)) >= 8


def test_without_the_flag_a_validation_goes_by_the_tracker(run, monkeypatch):
    job, models, _ = load_models(run.folder, False, "cpu")
    models = replace(models, config=job.config.model_copy(update={"use_success_flag": False}))
    monkeypatch.delattr(Episode, "solved")
    settings, found = job.config.env_settings(job.env_name), []
    for limit in settings.episode_length, settings.episode_length // 4:
        with EnvPool(replace(settings, episode_length=limit), 1, 1) as pool:
            found.append(sum(scores.validate(models, pool, scores.evaluation_episodes(5))))
    assert found[0] >= 4 and found[1] == 0


def test_another_models_frames_decide_what_the_robot_does(run):
    right = score(run, {"planner.source": "carrying:right_frames"})
    assert right["success_rate"] >= 0.8 and right["refused_share"] <= 0.1
    for name in "wrong_frames", "noise":
        misled = score(run, {"planner.source": f"carrying:{name}", "switch.guard": False}, 3)
        assert (misled["success_rate"], misled["generated_share"]) == (0, 1)


def test_the_console_the_scores_and_the_page_say_that_plans_were_refused(run, cli):
    said, noise = "the guard refused every generated one", "--config.planner.source=carrying:noise"
    flags = "evaluate", f"--run={run.folder}", "--episodes=1", "--num_envs=1", noise
    found = yaml.safe_load(cli(*flags).out)
    assert (found["plan_source"], found["refused_share"]) == ("demo", 1)

    keys = "num_train_steps=12200 num_eval_episodes=1 num_validation_episodes=1 save_dir=runs"
    copy = shutil.copytree(run.folder, "runs/copy/0")
    flags = f"--env_name={carrying.TASK}", "--experiment_name=copy", "--resume", noise
    assert said in cli("train", *flags, *(f"--config.{key}" for key in keys.split())).err
    last = rows(Path(copy))[-1]
    assert (last["plan_source"], last["generated_share"]) == ("demo", "0.0")
    assert last["refused_share"] == "1.0"
    assert cli("report", copy).code == 0
    assert said in Path("report/run.html").read_text()


def test_training_evaluate_a_loaded_policy_and_an_export_act_alike(run, cli, monkeypatch):
    job, models, _ = load_models(run.folder, False, "cpu")
    config, sent = job.config, []
    stream = EnvPool.stream

    def recorded(pool, method, calls, *others):
        if method == "step":
            sent.extend(arguments[0] for arguments in calls.values())
        return stream(pool, method, calls, *others)

    monkeypatch.setattr(EnvPool, "stream", recorded)
    (episode,) = scores.evaluation_episodes(1)
    with EnvPool(config.env_settings(job.env_name), 1, 1) as pool:
        scores.evaluate(models, pool, [episode])
        trained, sent[:] = np.concatenate(sent), []
        seen = [pool.call("reset", episode.start)]
        seen += [pool.call("step", chunk) for chunk in trained.reshape(-1, config.stride, 3)]
    sent.clear()
    api.evaluate(run.folder, episodes=1, num_envs=1)
    np.testing.assert_array_equal(np.concatenate(sent), trained)

    # A user's loop numbers its own episodes, and that number seeds their plans.
    assert cli("export", f"--run={run.folder}", "--out=robot").code == 0
    loaded, exported = api.load_policy(run.folder), load_export(Path("robot"))
    loaded._episode = exported._key = episode.key
    for each in loaded, exported:
        steps = [step for step in seen[:-1] for _ in range(config.stride)]
        found = [each.act(step.frame, step.state) for step in steps]
        np.testing.assert_allclose(found, trained, atol=0.005)


def test_an_encoder_that_gives_only_the_mean_colour_is_refused(videos, tmp_path):
    config = small(tmp_path) | {"encoder.name": "users_code:mean_colour"}
    with pytest.raises(api.UserError, match="no layer that keeps where things are"):
        api.train(carrying.TASK, demos=videos, config=config)
