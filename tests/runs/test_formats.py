"""Every stored format version still opens."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from common import ROOT, read_demos
from toy import load_export

from subgoal_sac import api
from subgoal_sac.core import tensor_files
from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.store import Store
from subgoal_sac.deploy.export.runtime import ExportedPolicy
from subgoal_sac.evaluation.policies.diffusion_policy import ClonedPolicy
from subgoal_sac.evaluation.policies.interface import Query
from subgoal_sac.runs import checkpoints, run_files
from subgoal_sac.video_planner.outside import stored_planner

pytestmark = pytest.mark.slow

V1 = ROOT / "tests/formats/v1"
V5 = V1.with_name("v5")


def planner(folder, steps=1):
    return stored_planner(folder, steps, torch.device("cpu"))


def test_later_formats_are_refused_as_such(tmp_path):
    for name in ("demos.json", "planner.json"):
        (tmp_path / name).write_text(json.dumps({"format_version": 99}))
    tensor_files.save({"format_version": 99}, tmp_path / "step.pt")
    for load in (Store, planner, lambda folder: checkpoints.read(folder / "step.pt")):
        with pytest.raises(UserError, match="format version 99"):
            load(tmp_path)


def test_version_1_demos_open():
    (demo,) = read_demos(V1 / "demos")
    assert demo.frames.shape[1:] == (32, 32, 3)
    assert demo.actions.shape == (len(demo.frames) - 1, 4)


def test_a_version_1_planner_draws_what_it_drew():
    expected = np.load(V1 / "plan.npy")
    plan = planner(V1 / "planner", 3).plan(expected[0], "", np.random.default_rng(0))
    assert (expected[-1] != expected[0]).any()
    np.testing.assert_allclose(plan.astype(int), expected, atol=1)


def test_a_version_1_diffusion_policy_does_what_it_did():
    query = Query("", "", {}, np.zeros((1, 13), np.float32), seed=0)
    drawn = ClonedPolicy(V1 / "policy.pt", "cpu").sample([query], 1, 0)
    np.testing.assert_allclose(drawn, np.load(V1 / "chunk.npy"), atol=1e-3)


def test_a_version_1_run_resumes_with_its_own_config_and_is_extended(cli):
    run = shutil.copytree(V1 / "run", Path("runs/door-open/0"))
    flags = "--env_name=door-open", "--num_envs=1", "--resume", "--config.num_train_steps=300"
    result = cli("train", f"--config={run / 'config.yaml'}", *flags)
    assert "from step 220" in result.err
    assert [steps for steps, *_ in run_files.read_curve(run)] == [140, 220, 260, 300]
    assert (run / "eval.csv").read_text().splitlines()[-1].split(",")[5] == "video"


def test_a_version_2_run_resumes_in_the_middle_of_its_practice(cli):
    run = shutil.copytree(V1.with_name("v2") / "run", Path("runs/door-open/0"))
    flags = "--env_name=door-open", "--num_envs=1", "--resume", "--config.num_train_steps=200"
    assert "from step 100" in cli("train", f"--config={run / 'config.yaml'}", *flags).err
    state = checkpoints.Checkpoints(run).newest()
    (before,) = checkpoints.Checkpoints(V1.with_name("v2") / "run").newest()["practice"]["tasks"]
    (after,) = state["practice"]["tasks"]
    assert state["progress"]["sim_steps"] == 200
    latest = [task["own"]["poses"][-1] for task in (before, after)]
    assert not torch.equal(*latest), "its new episodes teach the labeller"


def test_a_version_1_run_is_exported_as_it_acts(cli):
    assert cli("export", f"--run={V1 / 'run'}", "--out=robot").code == 0
    frames, hand = read_demos(V1 / "demos")[0].frames, [0, 0.6, 0.2, 1]
    policies = api.load_policy(V1 / "run"), load_export(Path("robot"))
    ours, exported = ([policy.act(frame, hand) for frame in frames[:12]] for policy in policies)
    np.testing.assert_allclose(exported, ours, atol=0.03)
    for policy in policies:
        policy.reset()
        with pytest.raises(ValueError, match="millimetres"):
            policy.act(frames[0], [0, 600, 200, 1])


@pytest.mark.parametrize(("version", "steps"), [("v3", 240), ("v4", 400)])
def test_a_later_versions_run_resumes_with_its_planner(cli, version, steps):
    run = shutil.copytree(V1.with_name(version) / "run", Path("runs/door-open/0"))
    flags = "--env_name=door-open", "--num_envs=1", f"--config.num_train_steps={steps + 80}"
    result = cli("train", f"--config={run / 'config.yaml'}", "--resume", *flags)
    assert f"from step {steps}" in result.err
    assert run_files.read_scores(run)[-1]["generated_share"] == "1.0"


def test_a_version_2_planner_draws_what_it_drew():
    expected = np.load(V1.with_name("v2") / "plan.npy")
    plan = planner(V1.with_name("v2") / "planner").plan(expected[0], "", np.random.default_rng(0))
    assert (expected[-1] != expected[0]).any()
    np.testing.assert_allclose(plan.astype(int), expected, atol=1)


def test_keys_that_are_gone_or_that_a_runs_simulator_never_read_do_not_stop_it(cli):
    run = shutil.copytree(V1 / "run", Path("runs/door-open/0"))
    (path,) = checkpoints.Checkpoints(run).paths()
    state, document = tensor_files.load(path), yaml.safe_load((run / "config.yaml").read_text())
    for config in state["job"]["config"], document:
        config["sac"]["critic_sees"] = "action"
        config["switch"] |= {"replan_after": 40, "reward_targets": True}
        config["env"] |= {"robot": "UR5e", "kwargs": '{"table": "round"}'}
    tensor_files.save(state, path)
    (run / "config.yaml").write_text(yaml.safe_dump(document))
    assert run_files.read_config(run)[0] == run_files.read_config(V1 / "run")[0]
    flags = "--env_name=door-open", "--num_envs=1", "--resume", "--config.num_train_steps=240"
    assert cli("train", f"--config={run / 'config.yaml'}", *flags).code == 0
    assert run_files.read_curve(run)[-1][0] == 240
    assert "Unknown config key" in cli("train", *flags, "--config.switch.replan_after=40").err


def test_an_old_best_policy_is_refitted_on_the_demo_frames_of_its_run(tmp_path):
    run = checkpoints.Checkpoints(shutil.copytree(V1.with_name("v4") / "run", tmp_path / "run"))
    whole = tensor_files.load(run.paths()[-1])
    whole["job"]["config"] |= {"keypoints": {"updates": 5}, "diffusion": {"updates": 0}}
    tensor_files.save(whole, run.paths()[-1])
    tensor_files.save({key: whole[key] for key in ("format_version", "job", "policy")}, run.best)
    best, latest = checkpoints.read(run.best), run.newest()
    assert best.keys() == {"format_version", "job", "policy"}
    tracks = [state["policy"]["tasks"][0]["prior"]["tracks"] for state in (best, latest)]
    torch.testing.assert_close(*tracks)
    run.paths()[-1].unlink()
    alone = api.load_policy(tmp_path / "run", best=True)
    frame = best["policy"]["tasks"][0]["clips"][0, 0].numpy()
    assert alone.act(frame, [0, 0.6, 0.2, 1]).shape == (4,)


def test_a_version_5_run_resumes_on_its_sampled_subgoals(cli):
    run = shutil.copytree(V5 / "run", Path("runs/drawer-close/0"))
    flags = "--env_name=drawer-close", "--resume", "--config.num_train_steps=480"
    assert "from step 400" in cli("train", f"--config={run / 'config.yaml'}", *flags).err
    last = run_files.read_scores(run)[-1]
    assert (last["sim_steps"], last["generated_share"]) == ("480", "1.0")


def test_a_version_2_export_acts_by_the_code_that_it_carries(tmp_path):
    folder = shutil.copytree(V5 / "export", tmp_path / "export")
    shutil.unpack_archive(V5 / "export_code.zip", folder)
    frames, hand = read_demos(V1 / "demos")[0].frames[:12], [0, 0.6, 0.2, 1]
    policy = load_export(folder)
    found = [policy.act(frame, hand) for frame in frames]
    np.testing.assert_allclose(found, np.load(V5 / "actions.npy"), atol=0.03)
    with pytest.raises(ValueError, match=r"has format 2\. Use the policy\.py that it holds"):
        ExportedPolicy(folder, seed=0)
