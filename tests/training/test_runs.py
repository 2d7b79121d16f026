"""Whole runs on real Meta-World, with real pretrained weights."""

import csv
import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import av
import numpy as np
import pytest
import torch
import yaml
from common import ENCODER, ROOT, command, read_demos
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from subgoal_sac.api import UserError, evaluate, load_policy
from subgoal_sac.core import storage
from subgoal_sac.datasets.recording import cache_folder
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import scores as evaluation
from subgoal_sac.evaluation.policies.run import RunPolicy
from subgoal_sac.runs.checkpoints import Checkpoints
from subgoal_sac.runs.run_files import read_config, read_scores
from subgoal_sac.training.learner import Learner
from subgoal_sac.training.trainer import Trainer
from subgoal_sac.video_planner import learned as planner_fit
from subgoal_sac.video_planner.video_reader import VideoReader

pytestmark = pytest.mark.slow

RUN = Path("runs/door-open/0")


@pytest.fixture(scope="module")
def unbroken(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    script = [sys.executable, ROOT / "train_sac.py", "--env_name=door-open-v2", *tiny]
    subprocess.run(script, cwd=folder, check=True)
    return folder / RUN


@pytest.fixture
def train(cli, tiny):
    return lambda *flags: cli("train", "--env_name=door-open", *tiny, *flags)


@pytest.fixture
def copied(unbroken, cli):
    return shutil.copytree(unbroken, RUN)


def scores(folder):
    with (folder / "eval.csv").open() as file:
        return [{**row, "wall_s": None} for row in csv.DictReader(file)]


def leaves(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items for k, v in leaves(item, f"{path}/{key}").items()}
    return {path: value.numpy().tobytes() if torch.is_tensor(value) else value}


def learned(folder):
    state = Checkpoints(folder).newest()
    return leaves({part: state[part] for part in ("policy", "learner", "practice", "running")})


def assert_same_learning(first, second):
    expected, found = learned(first), learned(second)
    assert [key for key in expected | found if expected.get(key) != found.get(key)] == []


def assert_steps_rise(folder):
    """Reads the raw events, as a reader that ignores TensorBoard's purge markers does."""
    steps = {}
    for path in sorted((folder / "tb").iterdir()):
        for event in EventFileLoader(str(path)).Load():
            for value in event.summary.value:
                steps.setdefault(value.tag, []).append(event.step)
    assert all(found == sorted(set(found)) for found in steps.values())
    assert steps["evaluation/success_rate"] == [int(row["sim_steps"]) for row in scores(folder)]


def signal_in(patch, owner, name, number, when=lambda *_: True):
    original = getattr(owner, name)

    def signalling(*arguments):
        if when(*arguments):
            signal.raise_signal(number)
        return original(*arguments)

    patch.setattr(owner, name, signalling)


def at_step(step):
    return lambda trainer: trainer.run.progress.sim_steps >= step


def test_a_run_switches_and_fills_its_folder(unbroken):
    rows = [(r["sim_steps"], r["plan_source"], r["generated_share"]) for r in scores(unbroken)]
    assert rows == [("680", "demo", "0.0"), ("1200", "video", "1.0")]
    record = yaml.safe_load((unbroken / "config.yaml").read_text())["run"]
    assert (record["encoder"], record["versions"]["mujoco"]) == (ENCODER, "3.3.0")
    with av.open(unbroken / "video/000001200_0.mp4") as video:
        assert [frame.width // frame.height for frame in video.decode()] == [2] * 26
    assert len(list((unbroken / "plots").glob("*.png"))) == 2
    names = sorted(path.name for path in (unbroken / "checkpoints").iterdir())
    assert names == ["best.pt", "step_00000000800.pt", "step_00000001200.pt"]
    tags = EventAccumulator(str(unbroken / "tb")).Reload().Tags()
    assert set(tags["images"]) == {"evaluation/plans", "evaluation/rollout"}
    wanted = "training/critic_loss reward/progress reward/success speed/sim_steps_per_s"
    assert {*wanted.split(), "training/subgoals_reached", "planner/switched"} <= {*tags["scalars"]}


def test_stops_in_every_phase_change_nothing(unbroken, train, monkeypatch):
    stops = [
        (Trainer, "step", signal.SIGINT, at_step(330)),  # mid-episode, before the switch
        (evaluation, "evaluate", signal.SIGTERM),
        (planner_fit, "fit_diffusion", signal.SIGUSR1),
        (Trainer, "step", signal.SIGTERM, at_step(930)),  # mid-episode, on a generated plan
        (planner_fit, "fit_diffusion", signal.SIGINT),  # a refit
    ]
    flags = "--resume", "--config.planner.cache_dir=planners"
    for index, stop in enumerate(stops):
        with monkeypatch.context() as patch:
            signal_in(patch, *stop)
            result = train(*flags)
        assert result.code == 128 + stop[2]
        assert "Saved at step" in result.err
        assert ("starting the run from step 0" in result.err) == (index == 0)
    assert train(*flags).code == 0
    assert scores(RUN) == scores(unbroken)
    assert_same_learning(unbroken, RUN)
    assert_steps_rise(RUN)


def test_evaluations_do_not_change_training(train):
    common = "--config.threshold_for_vgen=2", "--config.num_train_steps=500"
    assert train(*common, "--config.eval_frequency=130", "--experiment_name=often").code == 0
    assert train(*common).code == 0
    assert (len(scores(Path("runs/often/0"))), len(scores(RUN))) == (4, 1)
    assert_same_learning(Path("runs/often/0"), RUN)


def test_a_damaged_checkpoint_falls_back_loudly(unbroken, copied, train):
    newest = Checkpoints(copied).paths()[-1]
    content = bytearray(newest.read_bytes())
    content[len(content) // 2] ^= 1
    newest.write_bytes(content)
    result = train("--resume")
    assert "Warning" in result.err and "from step 800" in result.err
    assert scores(copied) == scores(unbroken)
    assert_same_learning(unbroken, copied)
    assert_steps_rise(copied)


def test_a_run_is_never_overwritten(unbroken, copied, train):
    assert "already holds a run" in train().err
    assert "render.camera was 'corner4'" in train("--resume", "--config.render.camera=corner").err
    assert "encoder.name was" in train("--resume", "--config.encoder.name=r3m-50").err
    other_task = "--env_name=reach", "--experiment_name=door-open"
    assert "env_name was 'door-open'" in train("--resume", *other_task).err
    with storage.exclusive(copied, wait=False):
        assert "Another process" in train("--resume").err
    assert_same_learning(unbroken, copied)
    for path in Checkpoints(copied).paths():
        path.write_bytes(b"")
    assert "Every checkpoint" in train("--resume").err
    shutil.rmtree(copied / "checkpoints")
    assert "checkpoints are gone" in train("--resume").err


def test_a_non_finite_loss_keeps_the_good_checkpoint(unbroken, copied, train, monkeypatch):
    step = Trainer.step

    def diverge(trainer):
        trainer.run.learner.sac.critics.weight0[0, 0, 0] = torch.nan
        return step(trainer)

    monkeypatch.setattr(Trainer, "step", diverge)
    assert "not finite" in train("--resume", "--config.num_train_steps=2000").err
    assert_same_learning(unbroken, copied)


def test_a_run_scores_the_same_through_the_server_which_openpis_client_can_drive(unbroken):
    with subprocess.Popen(
        command("serve", f"--run={unbroken}", "--port=0"), stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(line for line in server.stderr if "ws://" in line).split()[-1]
            served, own = (evaluate(source, episodes=3)["rollouts"] for source in (url, unbroken))
            assert [row.items() <= full.items() for row, full in zip(served, own, strict=True)] == [
                True
            ] * 3
            client = WebsocketClientPolicy("127.0.0.1", int(url.rpartition(":")[2]))
            clips = Checkpoints(unbroken).newest()["policy"]["tasks"][0]["clips"].numpy()
            frames = [*clips[0, :2].repeat(3, axis=1).repeat(3, axis=2), 0 * clips[0, 0]]

            def infer(frame, episode, state=(0.0, 0.6, 0.2, 1.0)):
                seen = {"observation/image": frames[frame], "observation/state": np.array(state)}
                return client.infer(seen | {"episode_id": episode})["actions"]

            assert infer(0, "a/1").shape == (4, 4)
            later, fresh = (infer(1, name, (0.02, 0.62, 0.18, 1.0)) for name in ("a/1", "b/1"))
            assert (later != fresh).any(), "a new episode remembers nothing of another"
            with pytest.raises(RuntimeError, match="takes the 4 values"):
                infer(0, "a/1", state=np.zeros(8))
            client = WebsocketClientPolicy("127.0.0.1", int(url.rpartition(":")[2]))
            with pytest.raises(RuntimeError, match="picture is black"):
                infer(2, "c/1")
            client = WebsocketClientPolicy("127.0.0.1", int(url.rpartition(":")[2]))
            server.terminate()
            assert server.wait(timeout=30) == 143, "an idle client must not hold the server up"
        finally:
            server.kill()


def test_the_reward_may_come_from_a_function_or_another_run(unbroken, train):
    short = "--config.num_train_steps=300", "--config.save_video=false"
    options = (
        "--config.reward_model.source=users_code:half_way",
        "--config.reward_model.stop_votes=1",
    )
    assert train(*short, *options).code == 0
    replay = Checkpoints(RUN).newest()["learner"]["replay"]["data"]
    assert set(replay["length"].tolist()) == {4}
    assert replay["rewards"][0, :5].tolist() == [0.5] * 4 + [0]
    assert not replay["success"].any(), "predicted success ends an episode, and is not believed"
    assert train(*short, f"--config.reward_model.source={unbroken}", "--seed=1").code == 0
    replay = Checkpoints(RUN.with_name("1")).newest()["learner"]["replay"]["data"]
    assert replay["rewards"][0].numpy() == pytest.approx(replay["predicted"][0].numpy())
    assert replay["predicted"].std() > 0


def test_two_tasks_share_a_policy_and_get_their_own_paths(train, cli):
    flags = ["--env_name=faucet-open,faucet-close", "--experiment_name=both"]
    assert train(*flags, "--config.num_eval_episodes=1", "--config.practice.steps=300").code == 0
    folder = Path("runs/both/0")
    last = scores(folder)[-1]
    assert (last["episodes"], last["plan_source"]) == ("2", "video")
    assert {"success_rate/faucet-open", "success_rate/faucet-close"} < last.keys()
    assert (
        Checkpoints(folder).newest()["learner"]["replay"]["data"]["task"][:4].tolist() == [0, 1] * 2
    )
    assert EventAccumulator(str(folder / "tb")).Reload().Scalars("planner/replanned")[-1].value > 0
    tasks = Checkpoints(folder).newest()["policy"]["tasks"]
    ends = [task["prior"]["paths"][:, task["prior"]["times"][-1], 0] for task in tasks]
    assert ends[0].min() > ends[1].max(), "the handles are pushed opposite ways"
    told = cli("evaluate", f"--run={folder}", "--env_name=faucet-open", "--instruction=wave")
    assert "one of 'faucet open', 'faucet close'" in told.err


def test_implausible_plans_are_replaced_and_counted(train):
    options = "planner.source=users_code:fade switch.guard=true num_train_steps=1000"
    assert train(*(f"--config.{option}" for option in options.split())).code == 0
    last = scores(RUN)[-1]
    assert (last["plan_source"], last["generated_share"]) == ("demo", "0.0")
    assert last["refused_share"] == "1.0"
    events = EventAccumulator(str(RUN / "tb")).Reload()
    assert (
        events.Scalars("planner/far")[-1].value
        == 2 * events.Scalars("planner/replaced")[-1].value
        > 0
    )


def test_a_collapse_brings_the_demos_plans_back(copied, train, monkeypatch):
    monkeypatch.setattr(evaluation, "validate", lambda *_: [-0.5, -0.5])
    assert "back to demos" in train("--resume", "--config.num_train_steps=1300").err
    assert Checkpoints(copied).newest()["policy"]["switched"] is False
    assert scores(copied)[-1]["plan_source"] == "demo", "the score is of the policy that is kept"


def test_plans_may_be_read_off_the_experts_frames(unbroken, monkeypatch):
    videos, read = [], VideoReader.__call__

    def watched(reader, video, *others):
        videos.append(video)
        return read(reader, video, *others)

    monkeypatch.setattr(VideoReader, "__call__", watched)
    found = evaluate(unbroken, config={"episode_length": 200}, plans="expert", episodes=1)
    assert (found["plan_source"], found["generated_share"]) == ("video", 1)
    settings = read_config(unbroken)[0].config.env_settings("door-open")
    with EnvPool(replace(settings, episode_length=200), 1, 1) as pool:
        (demo,) = pool.demonstrate([evaluation.evaluation_episodes(1)[0].start])
    np.testing.assert_array_equal(videos[0][[0, -1]], demo.frames[[0, -1]])


def test_a_runs_own_planner_is_sampled_and_scored(unbroken, cli):
    flags = f"--run={unbroken}", "--episodes=1"
    assert cli("planner", "sample", "--out=samples", *flags).code == 0
    assert Image.open("samples/door-open_0.png").size == (8 * 64, 2 * 64)
    found = json.loads(cli("planner", "score", "--json", *flags).out)["tasks"]["door-open"]
    assert found["generated"]["psnr"] > found["first_frame"]["psnr"]
    assert found["generated"]["feature_distance"] < found["first_frame"]["feature_distance"]


def test_evaluate_changes_how_a_run_plans_and_nothing_that_it_has_learned(unbroken):
    def replans(**config):
        return evaluate(unbroken, config=config, episodes=1)["replans"]

    strict = {"object_tolerance": 0.001, "scatter": 0, "stray_steps": 1}
    assert replans(tracker=strict) > 0 == replans(tracker=strict | {"replan": False})
    sampling = {"diffusion.sampling_steps": 2, "diffusion.temperature": 1.5}
    policy = RunPolicy(unbroken, False, "cpu", explore=False, changes=sampling)
    assert policy._agent.tasks[0].planner.model.schedule.shape == (2, 3)
    assert policy._agent.tasks[0].planner.model.temperature == 1.5
    with pytest.raises(UserError, match=r"Cannot change diffusion\.updates"):
        replans(diffusion={"updates": 7})
    with pytest.raises(UserError, match=r"diffusion\.temperature would have no effect"):
        replans(diffusion={"temperature": 1}, planner={"source": "users_code:fade"})


def test_the_audit_ranks_a_demo_above_useless_behaviours(train, cli):
    # So short a run cannot label its demos. The toy task's audit is of a reward that needs labels.
    options = "base_policy=none embedding.loss=time threshold_for_vgen=2 num_train_steps=600"
    assert train(*(f"--config.{option}" for option in options.split())).code == 0
    result = json.loads(cli("audit", f"--run={RUN}", "--episodes=1", "--json").out)
    found = result["behaviours"]
    assert (found["demo"]["success_rate"], found["idle"]["success_rate"]) == (1, 0)
    assert found["demo"]["learned_return"] > 2 * found["idle"]["learned_return"]
    assert found["demo"]["return"] > found["hovering"]["return"] > found["idle"]["return"]
    assert {"random", "backwards", "beside", "open_gripper"} < set(found)
    assert Path(result["plot"]).is_file()


def test_demo_actions_are_cloned_and_survive_a_resume(train, monkeypatch):
    options = "demos.use_actions=true guide.fit_updates=500 num_train_steps=400"
    flags = ["--env_name=drawer-close", *(f"--config.{o}" for o in options.split())]
    assert train(*flags).code == 0
    with monkeypatch.context() as patch:
        signal_in(patch, Trainer, "step", signal.SIGINT)
        assert train(*flags, "--experiment_name=stopped").code == 130
    assert train(*flags, "--experiment_name=stopped", "--resume").code == 0
    assert_same_learning(Path("runs/drawer-close/0"), Path("runs/stopped/0"))
    assert read_scores(Path("runs/stopped/0"))[-1]["base_success_rate"]
    state = Checkpoints(Path("runs/stopped/0")).newest()
    config, replay = state["job"].config, state["learner"]["replay"]["data"]
    recording = cache_folder(config.env_settings("drawer-close"), 2, Path(config.demos.cache_dir))
    policy = load_policy("runs/stopped/0")
    for demo in read_demos(recording):
        held = demo.actions[: config.action_repeat].clip(-1, 1).mean(0)
        assert np.abs(replay["actions"][:, 0].numpy() - held).max(1).min() < 1e-5, "it is replayed"
        policy.reset()
        assert (
            np.abs(policy.act(demo.frames[0], start_of("drawer-close", config)) - held).max() < 0.3
        )


def start_of(task, config):
    with EnvPool(config.env_settings(task), 1, 1) as pool:
        return pool.first_proprio(0)


def test_chunks_stacks_a_fixed_start_and_given_demos(cli, train):
    assert cli("record", "--env_name=door-open", "--episodes=1", "--out=mine").code == 0
    options = "chunk_len=3 action_execute_dim=2 action_repeat=3 frame_stack=2 use_hand=false"
    options += " num_train_steps=400 save_video=false demos.path=mine sac.updates_per_step=2"
    result = train("--norandomize_initial_state", *(f"--config.{o}" for o in options.split()))
    assert result.code == 0
    state = Checkpoints(RUN).newest()
    replay = state["learner"]["replay"]["data"]
    assert replay["actions"].shape == (4, 17, 12)
    assert replay["duration"][0, -2:].tolist() == pytest.approx([1, 4 / 6])
    first_frames = replay["inputs"][:, 0, :32].float()
    assert (first_frames - first_frames[0]).abs().max() < 0.02  # warm-up rounds before projecting
    assert state["learner"]["sac"]["updates"] == 2 * 2 * 17
    assert state["policy"]["actor"]["weight0"].shape[1] == 3 * 16 + 2
    assert len(state["policy"]["tasks"][0]["clips"]) == 1
    assert not (RUN / "video").exists()


def test_the_success_flag_and_the_subgoal_can_be_hidden_from_the_learner(train):
    options = "use_success_flag=false encoder.subgoal_dim=0 num_seed_steps=800 num_train_steps=800"
    flags = [f"--config.{option}" for option in options.split()]
    with mock.patch.object(Learner, "add", autospec=True, side_effect=Learner.add) as add:
        assert train("--env_name=drawer-close", *flags).code == 0
    # Random motion shuts the drawer, and unlike a barely trained policy's, is alike on every CPU.
    assert any(call.args[1].solved for call in add.call_args_list)
    state = Checkpoints(Path("runs/drawer-close/0")).newest()
    assert not state["learner"]["replay"]["data"]["success"].any()
    features, robot, plan = 16, 2 * 4, 2 + 4 + 10 * 8
    assert state["policy"]["actor"]["weight0"].shape[1] == features + robot + plan


def test_the_reference_recipe_runs_and_logs_its_terms(cli):
    options = "encoder.name=timm/resnet50.a1_in1k render.image_size=64 demos.episodes=2"
    options += " episode_length=100 num_seed_steps=100 num_train_steps=200 log_frequency=100"
    options += " num_eval_episodes=1 num_validation_episodes=1 embedding.fit_updates=20"
    options += " sac.hidden_dim=16 sac.batch_size=16 sac.compile=false replay_buffer_capacity=1000"
    flags = f"--config={ROOT / 'configs/reference.py'}", "--num_envs=1", "--env_name=door-open"
    assert cli("train", *flags, *(f"--config.{o}" for o in options.split())).code == 0
    tags = EventAccumulator(f"checkpoints/{RUN}/tb").Reload().Tags()["scalars"]
    terms = {tag.removeprefix("reward/") for tag in tags if tag.startswith("reward/")}
    assert terms == {"distance", "hit", "finish", "shortcut"}


@pytest.mark.parametrize("words", ["faucet", "all"])
def test_several_tasks_never_get_the_same_demos(train, cli, words):
    flags = "--env_name=faucet-open,faucet-close", f"--config.demos.task={words}"
    flags += ("--config.demos.path=videos",)
    for result in train(*flags), cli("planner", "train", "--out=mine", *flags):
        assert result.code == 1 and "would get the same demos" in result.err
