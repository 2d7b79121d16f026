"""Files that other people recorded. CONTRIBUTING.md says where they come from."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from demo_files import live, opened

from subgoal_sac.config import Config, DemosConfig
from subgoal_sac.core.keyframes import moving
from subgoal_sac.datasets.demo_sets import open_demos
from subgoal_sac.datasets.demos import Demos
from subgoal_sac.datasets.readers import find_episodes
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.runs import run_files

DATA = Path(os.environ.get("SUBGOAL_SAC_TEST_DATA", "")).resolve()
LIBERO = os.environ.get("SUBGOAL_SAC_TEST_LIBERO", "")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not os.environ.get("SUBGOAL_SAC_TEST_DATA"), reason="SUBGOAL_SAC_TEST_DATA names no folder"
    ),
]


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


def test_push_ts_float_frames_load_as_pictures():
    pytest.importorskip("zarr")
    sources = find_episodes(DATA / "pusht_human")[1]
    assert (len(sources), sum(source.length() for source in sources)) == (206, 25_650)
    (demo,) = Demos(sources, DemosConfig(episodes=1), 96, None)
    assert np.median(demo.frames) == 255 and len(moving(demo.frames)) > len(demo.frames) / 2


@pytest.mark.skipif(not LIBERO, reason="needs LIBERO's venv")
@pytest.mark.parametrize(
    ("name", "task", "count", "corrections"),
    [
        (
            "libero_spatial_gr00t",
            "libero_spatial/2",
            18,
            {"crop": "0,0,128,128", "flip": "vertical"},
        ),
        ("libero_10_univla", "libero_10/5", 22, {"flip": "horizontal"}),
    ],
)
def test_public_rollouts_need_no_more_than_their_path(name, task, count, corrections):
    config = Config(demos={"path": str(DATA / name), "episodes": 50}, env={"python": LIBERO})
    with EnvPool(config.env_settings(task), 1, 1) as pool:
        demos = open_demos(config, pool)
    assert (len(demos), demos.corrections) == (count, corrections)


def test_names_cut_at_fifty_characters_choose_their_own_videos():
    text = "pick up the black bowl from table center and place it on the plate"
    simulator = live("libero_spatial/2", text, text.replace(" ", "_"))
    demos = opened(DATA / "libero_spatial_gr00t", simulator, episodes=1)
    assert ["table_center" in source.name for source in demos.available] == [True] * 18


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
