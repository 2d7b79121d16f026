"""A toy task, really learned from videos. Only a plan made for the start can solve it."""

import gc
import json
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import gymnasium
import h5py
import my_simulator
import numpy as np
import pytest
import torch
from common import ENCODER, ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy import BLIND, TASK, load_export, play, rows, small

from subgoal_sac import api
from subgoal_sac.agent import Agent
from subgoal_sac.config import flatten
from subgoal_sac.core.plans import Tracking
from subgoal_sac.evaluation.policies.run import RunPolicy
from subgoal_sac.rewards import model, terms
from subgoal_sac.runs import devices
from subgoal_sac.runs.checkpoints import Checkpoints
from subgoal_sac.runs.evidence import Evidence
from subgoal_sac.teachers.follower import Follower

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reach")
    my_simulator.write_videos(folder / "videos")
    config = small(folder) | {
        "encoder.name": ENCODER,
        "encoder.precision": "auto",
        "num_train_steps": 20_000,
    }
    config |= {"threshold_for_vgen": 0.3, "stop_when_solved": 0.9}
    return api.train(
        TASK, demos=folder / "videos", config=config, experiment_name=MARKUP, device="cpu"
    )


def test_it_earns_the_switch_learns_and_stops_when_solved(run):
    (last,) = rows(run.folder)
    assert run.success_rate >= 0.9
    assert (last["plan_source"], last["generated_share"]) == ("video", "1.0")
    assert int(last["sim_steps"]) < 6000
    assert float(last["base_success_rate"]) >= 0.9
    assert 0 < float(last["pose_error"]) < my_simulator.NEAR / 3
    events = EventAccumulator(str(run.folder / "tb")).Reload()
    (switch,) = events.Scalars("planner/switched")
    earned = [e.step for e in events.Scalars("validation/success_rate") if e.value >= 0.3]
    assert switch.step == earned[0] >= 2400


def test_evaluate_repeats_the_runs_own_score(run, cli):
    score = json.loads(cli("evaluate", f"--run={run.folder}", "--json", "--num_envs=1").out)
    shared = {key: str(x) for key, x in score.items() if key in rows(run.folder)[-1]}
    assert len(shared) == 8 and shared.items() <= rows(run.folder)[-1].items()


def test_evaluate_gives_a_run_one_thread_and_the_caller_its_own_back(run, monkeypatch):
    during, sample = set(), RunPolicy.sample

    def watched(*arguments):
        during.add(torch.get_num_threads())
        return sample(*arguments)

    monkeypatch.setattr(RunPolicy, "sample", watched)
    with devices.restored():
        torch.set_num_threads(2)
        api.evaluate(run.folder, episodes=1)
        assert (during, torch.get_num_threads()) == ({1}, 2)


def test_another_starts_plan_takes_it_to_the_wrong_place(run):
    misled = api.evaluate(run.folder, plans="other_start", config={"tracker.replan": False})
    assert misled["success_rate"] <= 0.45 < run.success_rate
    assert api.evaluate(run.folder, plans="demo", episodes=2)["plan_source"] == "demo"


@pytest.mark.parametrize(
    ("kind", "name"),
    [("planner", "StraightLine"), ("tracker", "ByTheClock"), ("controller", "HalfSpeed")],
)
def test_a_part_from_outside_steers_a_trained_run(run, kind, name):
    def course(config):
        with mock.patch.object(Agent, "act", autospec=True, side_effect=Agent.act) as act:
            api.evaluate(run.folder, config=config | alone, episodes=1, num_envs=1)
        states = [call.args[1] for call in act.call_args_list]
        return [(*state.obs.pose, state.tracking.waypoint, state.plans) for state in states]

    alone = {"use_sac": kind == "planner"}  # A controller is the teacher, which SAC does without.
    # The tracker waits for a hand that lags, unless it goes by the clock.
    usual = {"parts.controller": "users_code:Stuck"} if kind == "tracker" else {}
    assert course(usual | {f"parts.{kind}": f"my_parts:{name}"}) != course(usual) == course(usual)


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("tracker", "my_parts:StraightLine", "must return a tracker, which has start and step"),
        ("controller", "users_code:Mute", "The act of users_code:Mute must return a ndarray"),
        ("planner", "my_parts:missing", "my_parts:missing failed with AttributeError"),
    ],
)
def test_a_wrong_part_is_named(run, kind, name, message):
    with pytest.raises(api.UserError, match=message):
        api.evaluate(
            run.folder, config={f"parts.{kind}": name, "use_sac": False}, episodes=1, num_envs=1
        )


def test_a_trained_run_never_asks_its_teacher(run, monkeypatch):
    assert rows(run.folder)[-1]["acted_by"] == "sac"
    monkeypatch.setattr(Follower, "act", None)
    assert api.evaluate(run.folder, episodes=5)["success_rate"] >= 0.8
    with pytest.raises(api.UserError, match="also set use_sac=false"):
        api.evaluate(run.folder, config={"parts.controller": "my_parts:HalfSpeed"})


def trackings():
    gc.collect()
    return sum(type(each) is Tracking for each in gc.get_objects())


def test_a_loaded_policy_keeps_nothing_of_its_past_steps(run):
    policy, env = api.load_policy(run.folder), gymnasium.make("Reach-v0")
    before = trackings()
    play(policy, env, 100)
    assert trackings() <= before + 1


def test_a_loaded_policy_solves_it_in_a_plain_loop_from_pictures_of_another_size(run):
    policy, env = api.load_policy(run.folder), gymnasium.make("Reach-v0")
    assert np.mean([play(policy, env, seed, zoom=2)[0] for seed in range(100, 110)]) >= 0.8
    with pytest.raises(api.UserError, match="must be uint8"):
        policy.act(env.render() / 255, np.zeros(2))


def test_the_export_acts_as_the_run_does_and_needs_neither_torch_nor_us(run, cli):
    assert cli("export", f"--run={run.folder}", "--out=robot").code == 0
    policies, env = (
        (api.load_policy(run.folder), load_export(Path("robot"))),
        gymnasium.make("Reach-v0"),
    )
    for seed in 100, 101:
        ours, exported = (play(policy, env, seed, zoom=3) for policy in policies)
        assert exported[0]
        np.testing.assert_allclose(exported[2][:20], ours[2][:20], atol=0.02)
    blocked = "import sys; sys.modules |= dict.fromkeys('torch cv2 scipy subgoal_sac'.split())"
    finger = env.reset(seed=0)[0]["finger"].tolist()
    np.save("frame.npy", env.render())
    acts = f"import numpy, policy; policy.load_policy().act(numpy.load('../frame.npy'), {finger})"
    subprocess.run([sys.executable, "-c", f"{blocked}; {acts}"], cwd="robot", check=True)
    assert "already exists" in cli("export", f"--run={run.folder}", "--out=robot").err


def test_the_audit_needs_no_expert_and_catches_a_reward_that_stops_at_the_end(
    run, cli, monkeypatch
):
    my_simulator.write_videos(Path("more"), 22)
    for seen in range(20):
        Path(f"more/demo_{seen}.mp4").unlink()
    flags = "audit", f"--run={run.folder}", "--episodes=2", "--json"
    assert json.loads(cli(*flags, "--demos=more").out)["faults"] == []

    def unpaid(tracked, subgoals, outcomes, discount):
        return terms.reward_terms(tracked, subgoals, replace(outcomes, terminated=None), discount)

    monkeypatch.setattr(model, "reward_terms", unpaid)
    assert json.loads(cli(*flags, "--demos=more").out)["faults"] == ["stopping_short"]
    assert "has learned from every demo" in cli(*flags).err


def test_the_page_holds_all_that_it_shows_and_a_name_stays_text(run, tmp_path):
    blocked = "import sys, subgoal_sac.cli.report as r; r.run(sys.argv[1:]); "
    blocked += "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", blocked, run.folder], cwd=tmp_path, check=True)
    page = (tmp_path / "report/run.html").read_text()
    assert MARKUP not in page and "<h1>&lt;img src=x onerror=alert(1)&gt;, seed 0" in page
    assert set(re.findall(r'src="([^;]*);', page)) == {"data:image/png", "data:video/mp4"}
    assert "Pose labels on the demos" in page and "Why it fails" not in page
    tags = EventAccumulator(str(run.folder / "tb")).Reload().Tags()
    assert {"diagnosis/path_lag", "training/teacher_pull", "seconds/planner"} < {*tags["scalars"]}
    assert tags["tensors"] == ["config"]


def test_the_page_of_a_run_with_too_little_time_says_so(run, cli, tmp_path):
    config = small(tmp_path) | {"episode_length": 8, "action_repeat": 1, "num_train_steps": 900}
    rushed = api.train(
        TASK, demos=run.folder.parents[2] / "videos", config=config | {"num_eval_episodes": 4}
    )
    assert rushed.success_rate == 0 < float(rows(rushed.folder)[-1]["subgoals_reached"])
    assert Evidence.read(rushed.folder).outcomes == [False, False]
    assert "Raise episode_length" in cli("report", rushed.folder).out


def test_a_run_begins_from_another_with_no_step_and_outlives_it(run, tmp_path):
    source = shutil.copytree(run.folder, tmp_path / "source")
    before = {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}
    config = small(tmp_path) | {
        "encoder.name": ENCODER,
        "demos.episodes": 10,
        "num_eval_episodes": 10,
    }

    config["demos.reader"] = "my_demo_reader:npy_files"
    for seed in range(30, 40):
        np.save(tmp_path / f"{seed}.npy", my_simulator.demo(seed))

    def train(**changes):
        return api.train(TASK, demos=tmp_path, config=config | changes, init_from=source, seed=1)

    with pytest.raises(
        api.UserError, match=r"the encoder is timm/resnet18.* there, and my_encoder"
    ):
        train(**{"encoder.name": "my_encoder:coarse_pixels"})
    with pytest.raises(api.UserError, match=r"render.image_size is 64 there, and 48 here"):
        train(**{"render.image_size": 48})
    begun = train(num_train_steps=0)
    assert begun.success_rate >= 0.7
    assert [(row["sim_steps"], row["plan_source"]) for row in rows(begun.folder)] == [("0", "demo")]
    assert before == {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}
    shutil.rmtree(source)
    assert train(num_train_steps=400).success_rate >= 0.7


@pytest.mark.parametrize(
    "preset", sorted((ROOT / "configs/baselines").glob("*.py")), ids=lambda p: p.stem
)
def test_each_baseline_is_paid_and_trained_as_it_says(run, cli, preset):
    options = flatten(small(Path.cwd()) | BLIND) | {"num_seed_steps": 120, "num_train_steps": 240}
    options |= {
        "demos.path": run.folder.parents[2] / "videos",
        "demos.episodes": 4,
        "guide.fit_updates": 9,
    }
    if preset.stem == "cloning":
        options["demos.path"] = "demos.hdf5"
        with h5py.File("demos.hdf5", "w") as file:
            for seed in range(4):
                file[f"data/demo_{seed}/obs/render_image"] = frames = my_simulator.demo(seed)
                file[f"data/demo_{seed}/actions"] = np.tile([0, 0.5], (len(frames), 1))
    flags = [f"--config.{key}={value}" for key, value in options.items()]
    assert (
        cli("train", f"--config={preset}", f"--env_name={TASK}", "--experiment_name=x", *flags).code
        == 0
    )
    state = Checkpoints(Path("runs/x/0")).newest()
    replay, updates = state["learner"]["replay"]["data"], state["learner"]["sac"]["updates"]
    unsolved = replay["rewards"][replay["success"].sum(1) == 0].sum()
    expected = {"sparse": (0, True), "cloning": (1, False)}.get(preset.stem, (-1, True))
    assert (unsolved.sign(), updates > 0) == expected


def test_a_run_trains_with_every_example_of_an_extension(tmp_path, cli):
    for seed in range(4):
        np.save(tmp_path / f"{seed}.npy", my_simulator.demo(seed))
    config = small(tmp_path) | BLIND
    config |= {
        "reward.extra": "my_reward_term:effort",
        "parts.planner": "my_parts:StraightLine",
        "parts.tracker": "my_parts:ByTheClock",
        "parts.controller": "my_parts:HalfSpeed",
        "demos.reader": "my_demo_reader:npy_files",
        "reward": {"progress": 0, "success": 0},
        "num_train_steps": 1200,
        "threshold_for_vgen": 2,
    }
    torch.set_num_threads(2)
    handler = signal.getsignal(signal.SIGINT)
    try:
        run = api.train(
            lambda: gymnasium.make("my_simulator:Reach-v0"), demos=tmp_path, config=config
        )
        assert (torch.get_num_threads(), signal.getsignal(signal.SIGINT)) == (2, handler)
    finally:
        torch.set_num_threads(1)
    state = Checkpoints(run.folder).newest()
    replay = state["learner"]["replay"]["data"]
    assert state["job"].config.episode_length == 60
    assert state["policy"]["encoder"]["project"]["basis"].shape == (16, 3 * 16 * 16)
    assert len(state["learner"]["demos"][0]) == 4
    torch.testing.assert_close(replay["rewards"], -0.01 * replay["actions"].square().sum(2))
    assert 0 < replay["taught"].abs().max() <= 0.5
    assert "cannot be exported" in cli("export", f"--run={run.folder}", "--out=robot").err
    timed_out = replay["success"].sum(1) == 0
    assert timed_out.any() and (replay["terminated"] == ~timed_out).all()
