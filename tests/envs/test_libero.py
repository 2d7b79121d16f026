"""LIBERO and MimicGen's layout, through `env.python`. `make test-libero` runs these."""

import json
import os
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from common import ROOT

from subgoal_sac.config import Config
from subgoal_sac.core import seeds, tasks
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.images import resize
from subgoal_sac.core.records import EpisodeOptions
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.runs import run_files
from subgoal_sac.runs.checkpoints import Checkpoints

PYTHON = os.environ.get("SUBGOAL_SAC_TEST_LIBERO", "")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PYTHON, reason="needs LIBERO's venv")]


def settings(task, **render):
    return Config(env={"python": PYTHON}, render=render).env_settings(task)


@pytest.mark.parametrize(
    ("suite", "text"),
    [
        ("libero_spatial", "pick up the black bowl between the plate and the ramekin"),
        ("libero_object", "pick up the alphabet soup and place it in the basket"),
        ("libero_goal", "open the middle drawer of the cabinet"),
        ("libero_10", "put both the alphabet soup and the tomato sauce in the basket"),
        ("libero_90", "close the top drawer of the cabinet"),
    ],
)
def test_every_suite_builds_and_steps_from_its_50_official_states(suite, text):
    with EnvPool(settings(f"{suite}/0"), 1, 1) as pool:
        assert pool.settings.episode_length == tasks.LIBERO_STEP_LIMITS[suite]
        assert pool.spec.text.startswith(text)
        assert pool.spec.bddl.replace("_", " ").endswith(pool.spec.text)
        first, watch = seeds.start(seeds.Stream.EVALUATION_START, 0), EpisodeOptions("low_dim")
        starts = [pool.call("reset", first + index, watch, 1) for index in (0, 50, 1)]
        step = pool.call("step", np.ones((3, 7)))
    zeroth, fiftieth, other = (start.states[0] for start in starts)
    assert np.abs(zeroth - fiftieth)[:19].max() < 1e-3 < np.abs(zeroth - other)[:19].max()
    frames = [start.frames[0] for start in starts]
    assert (frames[0] != frames[2]).any() and (step.frame != frames[2]).any()
    assert not any(step.successes)


def test_the_default_picture_shows_thin_scanned_objects_as_the_stock_one_does():
    def bowls_and_plate(**render):
        with EnvPool(settings("libero_spatial/0", **render), 1, 1) as pool:
            frame = pool.call("reset", seeds.start(seeds.Stream.EVALUATION_START, 0)).frame
        return resize(frame[None], 112, 112)[0, 48:90, 72:104].astype(int)

    gaps = bowls_and_plate() - bowls_and_plate(quality="stock", image_size=224)
    assert (np.abs(gaps).max(2) > 60).mean() < 0.04


def test_move_object_moves_the_tasks_own_object_and_no_other():
    watch = EpisodeOptions("low_dim", disturb="move_object")
    with EnvPool(settings("libero_object/0"), 1, 1) as pool:
        pool.call("reset", 0, watch, 0)
        before, after = pool.call("step", np.zeros((13, 7)), 0).states[-2:]
    soup, others = np.split((after - before)[19:], [2])
    assert np.linalg.norm(soup) == pytest.approx(0.06, abs=0.002) and np.abs(others).max() < 0.01
    with EnvPool(settings("libero_goal/0"), 1, 1) as pool, pytest.raises(UserError, match="free"):
        pool.call("reset", 0, watch, 0)


def test_an_episode_goes_on_after_its_success(tmp_path):
    with EnvPool(settings("libero_goal/7"), 1, 1) as pool:
        qpos = pool.call("reset", 0, EpisodeOptions("low_dim"), 0).state[10:]
    qpos[-1] = 1.5  # The stove's knob is turned on.
    np.save(path := tmp_path / "solved.npy", with_velocities(qpos[None], 79))
    with EnvPool(replace(settings("libero_goal/7"), initial_states=str(path)), 1, 1) as pool:
        pool.call("reset", seeds.start(seeds.Stream.EVALUATION_START, 0), EpisodeOptions(), 0)
        played = pool.call("step", np.zeros((3, 7)), 0)
        assert (played.successes, played.ended, pool.spec.starts) == ([True] * 3, False, 1)


def record(pool, start, actions):
    """The frame after each action, and the joints' positions before it."""
    first = pool.call("reset", start, EpisodeOptions("low_dim"), 0)
    played = pool.call("step", actions, len(actions))
    qpos = np.stack([*first.states, *played.states])[:-1, 10:]  # after the hand's readings
    return np.stack(played.frames), qpos


def with_velocities(qpos, width):
    return np.pad(qpos, [(0, 0), (1, width - 1 - qpos.shape[1])])


def test_liberos_layout_trains_through_the_switch_and_resumes_exactly(cli, tiny, monkeypatch):
    actions = np.tile([0.3, -0.3, -0.3, 0, 0, 0, -1], (25, 1))
    pool = EnvPool(settings("libero_goal/7", image_size=128), 1, 1)
    with pool, h5py.File("task_demo.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["macros_image_convention"] = "opengl"
        data.attrs["problem_info"] = json.dumps({"language_instruction": "turn on the stove"})
        for index in range(2):
            after, qpos = record(pool, 1 + index, actions)
            demo = data.create_group(f"demo_{index}")
            demo["obs/agentview_rgb"], demo["actions"] = after[:, ::-1], actions
            demo["states"] = with_velocities(qpos, 79)
    options = "demos.path=task_demo.hdf5 episode_length=40 num_seed_steps=80 eval_frequency=120"
    options += f" num_train_steps=320 env.python={PYTHON}"
    flags = [
        "train",
        "--env_name=libero_goal/7",
        *tiny,
        *(f"--config.{o}" for o in options.split()),
    ]
    assert cli(*flags, "--experiment_name=whole").code == 0
    rows = Path("runs/whole/0/eval.csv").read_text().splitlines()[1:]
    assert [row.split(",")[5] for row in rows][-2:] == ["video", "video"]

    def stop_within_an_episode(pool, method, *arguments):
        calls.append(method)
        if calls.count("step") == 17:
            signal.raise_signal(signal.SIGTERM)
        return stream(pool, method, *arguments)

    calls, stream = [], EnvPool.stream
    with monkeypatch.context() as patch:
        patch.setattr(EnvPool, "stream", stop_within_an_episode)
        assert cli(*flags, "--experiment_name=broken").code == 128 + signal.SIGTERM
    assert 80 < Checkpoints(Path("runs/broken/0")).newest()["progress"]["sim_steps"] < 320
    assert "Resuming" in cli(*flags, "--experiment_name=broken", "--resume").err
    whole, resumed = (Checkpoints(Path(f"runs/{n}/0")).newest() for n in ("whole", "broken"))
    torch.testing.assert_close(resumed["policy"]["actor"], whole["policy"]["actor"], atol=0, rtol=0)


def test_mimicgens_layout_trains(cli, tiny):
    pool = EnvPool(settings("Stack", image_size=128), 1, 1)
    with pool, h5py.File("stack_d0.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_name": "Stack_D0", "type": 1, "env_kwargs": {}})
        for index in range(2):
            (expert,) = pool.demonstrate([1 + index])
            demo = data.create_group(f"demo_{index}")
            demo["obs/agentview_image"], demo["actions"] = expert.frames[:-1], expert.actions
            demo["states"] = with_velocities(expert.low_dim[:-1, 10:], 45)
            demo["datagen_info/eef_pose"] = np.zeros((len(expert.actions), 4, 4))
    options = "demos.path=stack_d0.hdf5 demos.use_actions=true num_train_steps=400"
    flags = [f"--config.{option}" for option in [*options.split(), f"env.python={PYTHON}"]]
    assert cli("train", "--env_name=Stack", *tiny, *flags).code == 0
    assert run_files.read_curve(Path("runs/Stack/0"))[-1][0] == 400


def test_a_vla_gets_what_it_was_trained_on():
    from subgoal_sac.api import evaluate

    batches = []

    def policy(batch):
        batches.append(batch)
        return np.zeros((len(batch["seed"]), 8, 7))

    config = {"episode_length": 16, "env.python": PYTHON}
    result = evaluate(
        policy, "libero_goal/7", config=config, episodes=1, preset="openpi", execute=8
    )
    assert result["rollouts"][0]["policy_calls"] == 2
    shapes = {camera: images.shape for camera, images in batches[0]["images"].items()}
    assert shapes == dict.fromkeys(["agentview", "robot0_eye_in_hand"], (1, 1, 224, 224, 3))
    assert (batches[0]["instruction"], batches[0]["state"].shape) == (
        ["turn on the stove"],
        (1, 1, 8),
    )


def test_starts_and_physics_are_the_benchmarks_own():
    script = [PYTHON, ROOT / "tests/support/stock_libero.py"]
    assert float(subprocess.check_output(script, input="n", text=True).split()[-1]) < 1e-9
