"""LIBERO and MimicGen's layout need robosuite 1.4: `make test-libero` runs these."""

import importlib.util
import json
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest

from subgoal_sac import run_files, seeds, tasks
from subgoal_sac.config import Config
from subgoal_sac.envs.episodes import Env
from subgoal_sac.envs.simulator import build

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("libero"), reason="needs LIBERO")


@pytest.mark.parametrize("suite", tasks.LIBERO_STEP_LIMITS)
def test_every_suite_builds_and_steps_from_its_official_states(suite):
    settings = Config().env_settings(f"{suite}/0")
    assert settings.episode_length == tasks.LIBERO_STEP_LIMITS[suite]
    with closing(build(settings)) as simulator:
        env, first = Env(simulator), seeds.start(seeds.Stream.EVALUATION_START, 0)
        frames = [env.reset(start).frame for start in (first, first + 1)]
        step = env.advance(np.ones((3, 7)))
        assert simulator.spec.text.replace(" ", "_") in simulator.env.bddl_file_name
        assert len(simulator._initial_states) == 50
    assert (frames[0] != frames[1]).any() and (step.frame != frames[1]).any()
    assert not step.successes


def film(task, policy, steps):
    """Two episodes, as frames, states and actions."""
    with closing(build(Config(render={"image_size": 128}).env_settings(task))) as simulator:
        for start in (1, 2):
            simulator.reset(start)
            rows = []
            for _ in range(steps):
                state, action = simulator.env.sim.get_state().flatten(), policy(simulator)
                before = simulator.render("agentview")
                done, _ = simulator.step(action)
                rows.append((before, simulator.render("agentview"), state, action))
                if done:
                    break
            yield [np.stack(column) for column in zip(*rows, strict=True)]


def test_liberos_layout_trains_through_the_switch_and_a_resume(cli, tiny):
    reach = np.array([0.3, -0.3, -0.3, 0, 0, 0, -1])
    with h5py.File("task_demo.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["macros_image_convention"] = "opengl"
        data.attrs["problem_info"] = json.dumps({"language_instruction": "turn on the stove"})
        for index, (_, after, states, actions) in enumerate(
            film("libero_goal/7", lambda _: reach, 25)
        ):
            data[f"demo_{index}/obs/agentview_rgb"] = after[:, ::-1]
            data[f"demo_{index}/states"], data[f"demo_{index}/actions"] = states, actions
    options = "demos.path=task_demo.hdf5 episode_length=40 num_seed_steps=80 eval_frequency=120"
    flags = [
        "train",
        "--env_name=libero_goal/7",
        *tiny,
        *(f"--config.{o}" for o in options.split()),
    ]
    assert cli(*flags, "--config.num_train_steps=240").code == 0
    assert "from step 240" in cli(*flags, "--config.num_train_steps=320", "--resume").err
    rows = Path("runs/libero_goal/7/0/eval.csv").read_text().splitlines()[1:]
    assert [row.split(",")[5] for row in rows][-2:] == ["video", "video"]


def test_mimicgens_layout_trains(cli, tiny):
    with h5py.File("stack_d0.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_name": "Stack_D0", "type": 1, "env_kwargs": {}})
        episodes = film("Stack", lambda simulator: simulator.expert_action(), 200)
        for index, (before, _, states, actions) in enumerate(episodes):
            demo = data.create_group(f"demo_{index}")
            demo["obs/agentview_image"], demo["states"], demo["actions"] = before, states, actions
            demo["datagen_info/eef_pose"] = np.zeros((len(states), 4, 4))
    options = "demos.path=stack_d0.hdf5 demos.use_actions=true num_train_steps=400"
    assert (
        cli("train", "--env_name=Stack", *tiny, *(f"--config.{o}" for o in options.split())).code
        == 0
    )
    assert run_files.read_curve(Path("runs/Stack/0"))[-1][0] == 400


def test_a_vla_gets_what_it_was_trained_on():
    from subgoal_sac.api import evaluate

    batches = []

    def policy(batch):
        batches.append(batch)
        return np.zeros((len(batch["seed"]), 8, 7))

    config = {"episode_length": 16}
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
