"""An arm that we know nothing of, with joint targets and a gripper; and pictures of any shape."""

import json
import subprocess
import sys

import gymnasium
import my_simulator
import numpy as np
import pytest
from common import ROOT
from toy import BLIND, TASK, load_export, rows, small

from subgoal_sac import api
from subgoal_sac.config import Config, DemosConfig
from subgoal_sac.core.video import write_video
from subgoal_sac.datasets.demos import Demos
from subgoal_sac.datasets.readers import find_episodes
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.runs.run_files import read_config
from subgoal_sac.runs.saved_models import load_models

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "examples/own_robot"


def test_the_manuals_script_goes_from_videos_to_an_export_that_grasps(tmp_path, monkeypatch):
    quicker = {
        "encoder.name": "my_encoder:coarse_pixels",
        "encoder.precision": "float32",
        "embedding.fit_updates": 100,
        "planner.updates": 1,
        "stop_when_solved": 0.7,
        "num_train_steps": 16_000,
        "num_eval_episodes": 10,
        "num_validation_episodes": 10,
    }
    script = [sys.executable, EXAMPLE / "from_videos_to_export.py", "out", json.dumps(quicker)]
    subprocess.run(script, cwd=tmp_path, check=True)
    assert float(rows(tmp_path / "out/gym/own/0")[-1]["success_rate"]) >= 0.6
    monkeypatch.syspath_prepend(EXAMPLE)
    policy, solved = load_export(tmp_path / "out/exported"), []
    with gymnasium.make("arm:Arm-v0") as env:
        for seed in range(100, 104):
            (seen, _), ended, timed_out = env.reset(seed=seed), False, False
            policy.reset()
            while not (ended or timed_out):
                seen, _, ended, timed_out, _ = env.step(policy.act(env.render(), seen["joints"]))
            solved.append(ended)
    assert sum(solved) >= 2


def test_a_time_limit_round_an_unregistered_env_is_the_runs_own(tmp_path):
    my_simulator.write_videos(tmp_path / "videos", 3)
    config = small(tmp_path) | BLIND | {"env.proprio": "", "num_train_steps": 44}

    def make():
        limited = gymnasium.wrappers.TimeLimit(my_simulator.Reach(), 44)
        return gymnasium.Wrapper(limited)

    run = api.train(make, demos=tmp_path / "videos", config=config)
    assert read_config(run.folder)[0].config.episode_length == 44


def test_demos_past_the_hundredth_are_labelled_too(tmp_path):
    for seed in range(103):
        np.save(tmp_path / f"{seed:03d}.npy", my_simulator.demo(seed))
    config = small(tmp_path) | BLIND | {"demos.reader": "my_demo_reader:npy_files"}
    config |= {"demos.episodes": 103, "num_train_steps": 900, "save_video": False}
    models = load_models(api.train(TASK, demos=tmp_path, config=config).folder, False, "cpu")[1]
    prior, env, targets = models.tasks[0].prior, my_simulator.Reach(), []
    for seed in range(103):
        env.reset(seed=seed)
        targets.append(env.target)
    misses = models.robot.pose_map.in_raw_units(prior.paths[:, prior.end]) - targets
    assert np.linalg.norm(misses[100:], axis=1).max() < 2 * my_simulator.NEAR
    assert len(models.tasks[0].clips) == len(prior.tracks) == 103


def test_without_proprioception_it_says_once_what_is_lost(tmp_path, caplog):
    my_simulator.write_videos(tmp_path / "videos", 3)
    config = small(tmp_path) | BLIND | {"env.proprio": "", "num_train_steps": 60}
    api.train(TASK, demos=tmp_path / "videos", config=config)
    assert caplog.text.count("Without env.proprio") == 1


@pytest.mark.parametrize(
    ("fit", "corner", "edge"), [("crop", 0, 0), ("pad", 0, 255), ("stretch", 255, 255)]
)
def test_wide_videos_and_live_frames_are_fitted_alike(tmp_path, fit, corner, edge):
    settings = Config(render={"fit": fit, "image_size": 32}).env_settings("gym/users_code:Wide-v0")
    with EnvPool(settings, 1, 1) as pool:
        live = pool.call("reset", 0).frame
        wide = gymnasium.make("users_code:Wide-v0").unwrapped.render()
        write_video(tmp_path / "demo.mp4", np.stack([wide] * 3))
        (demo,) = Demos(find_episodes(tmp_path)[1], DemosConfig(), 32, pool)
    assert (live[0, 0, 0], live[16, 0, 0]) == (corner, edge)
    assert np.abs(demo.frames[0].astype(int) - live).mean() < 3
