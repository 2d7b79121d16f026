"""Files that other people recorded. docs/demos.md says where they come from."""

import json
import os
from pathlib import Path

import pytest

from subgoal_sac.runs import run_files

DATA = Path(os.environ.get("SUBGOAL_SAC_TEST_DATA", "")).resolve()

pytestmark = pytest.mark.skipif(
    not os.environ.get("SUBGOAL_SAC_TEST_DATA"), reason="SUBGOAL_SAC_TEST_DATA names no folder"
)


@pytest.mark.parametrize(
    ("name", "flags", "lengths"),
    [
        ("avdc", [], [133]),
        ("robosuite_lift_v140.hdf5", ["--config.demos.episodes=1"], [482, 510, 392]),
        ("robomimic_lift_rollout_no_env_args.hdf5", ["--env_name=Lift"], [41, 40]),
        ("lerobot_v20_gr00t", ["--config.demos.episodes=1"], None),
    ],
)
def test_each_file_gives_its_right_answer(cli, name, flags, lengths):
    result = cli("inspect", DATA / name, "--json", *flags)
    report = json.loads(result.out)
    assert (result.code, Path(report["contact_sheet"]).is_file()) == (0, True)
    expected = (len(lengths), sum(lengths)) if lengths else (5, 2096)
    assert (report["episodes"], report["frames"]) == expected
    assert report["lengths"] == (lengths or report["lengths"])


def test_a_file_without_frames_says_so(cli):
    result = cli("inspect", DATA / "robomimic_franka_reach.hdf5", "--json")
    assert json.loads(result.out)["lengths"] == [120] * 11
    assert "No frames can be had" in result.err


def test_training_starts_from_a_raw_robosuite_recording(cli, tiny):
    options = "demos.episodes=1 demos.use_actions=true num_train_steps=300"
    flags = [f"--config.{option}" for option in options.split()]
    path = f"--config.demos.path={DATA / 'robosuite_lift_v140.hdf5'}"
    assert cli("train", "--env_name=Lift", *tiny, *flags, path).code == 0
    assert run_files.read_curve(Path("runs/Lift/0"))[-1][0] >= 300
