"""`demos.use_poses`: what the files offer, and which of it is the robot's own pose."""

import json
import logging
import shutil
import signal
from types import SimpleNamespace

import h5py
import my_simulator
import numpy as np
import pyarrow
import pytest
from demo_files import clip, encoded
from pyarrow import parquet
from toy import BLIND, TASK, small
from turning_hand import Hand

from subgoal_sac import api
from subgoal_sac.config import Config
from subgoal_sac.core import stopping
from subgoal_sac.core.states import from_state, to_state
from subgoal_sac.core.tasks import Body
from subgoal_sac.core.tensor_files import as_arrays
from subgoal_sac.datasets.pose_check import check_candidates
from subgoal_sac.datasets.readers import find_episodes
from subgoal_sac.datasets.recorded_poses import STATES, find_candidates
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.robots.calibration import calibrate
from subgoal_sac.robots.pose import PoseMap
from subgoal_sac.runs.checkpoints import Checkpoints
from subgoal_sac.runs.saved_models import load_models
from subgoal_sac.training.planner_trainer import PlannerTrainer
from subgoal_sac.training.trainer import Trainer

ROWS = np.arange(24.0).reshape(8, 3)


def write_hdf5(folder):
    with h5py.File(folder / "demos.hdf5", "w") as file:
        for index, rows in enumerate((slice(3), slice(3, 8))):
            arrays = {"obs/front_image": clip(8), "obs/state": ROWS, "next_obs/state": ROWS + 1}
            for key, array in (arrays | {"actions": ROWS}).items():
                file[f"data/demo_{index}/{key}"] = array[rows]
    return "obs/state"


def write_zarr(folder):
    group = pytest.importorskip("zarr").open_group(folder / "demos.zarr", mode="w")
    arrays = {"data/img": clip(8), "data/state": ROWS, "data/action": ROWS}
    for key, array in (arrays | {"meta/episode_ends": np.array([3, 8])}).items():
        group[key] = array
    return "state"


def write_lerobot(folder):
    kinds = {"observation.image": "image", "observation.state": "float32", "action": "float32"}
    info = {
        "codebase_version": "v3.0",
        "data_path": "data/chunk-{chunk_index}/{file_index}.parquet",
    }
    episodes = {"episode_index": [0, 1], "length": [3, 5]}
    episodes |= {"data/chunk_index": [0, 0], "data/file_index": [0, 0]}
    rows = {"episode_index": [0] * 3 + [1] * 5, "observation.state": list(ROWS)}
    rows["observation.image"] = [{"bytes": encoded(frame), "path": None} for frame in clip(8)]
    for name, table in ("meta/episodes", episodes), ("data", rows | {"action": list(ROWS)}):
        (folder / name / "chunk-0").mkdir(parents=True)
        parquet.write_table(pyarrow.table(table), folder / name / "chunk-0/0.parquet")
    info["features"] = {key: {"dtype": kind} for key, kind in kinds.items()}
    (folder / "meta/info.json").write_text(json.dumps(info))
    return "observation.state"


@pytest.mark.parametrize("write", [write_hdf5, write_zarr, write_lerobot])
def test_each_format_offers_what_was_observed_and_no_action(tmp_path, write):
    name = write(tmp_path)
    tables = find_episodes(tmp_path)[1][1].tables()
    assert {key: table.tolist() for key, table in tables.items()} == {name: ROWS[3:].tolist()}


def test_where_starts_range_widely_the_videos_tell_the_hand_from_an_object():
    rng = np.random.default_rng(0)
    hand, block = rng.uniform(-2, 2, (2, 20, 1, 2)) + rng.normal(0, 0.1, (2, 20, 30, 2)).cumsum(2)
    robot = SimpleNamespace(pose_map=PoseMap.unscaled(2), dynamics=SimpleNamespace(arm=np.ones(2)))
    good, starts = hand + rng.normal(0, 0.2, hand.shape), rng.uniform(-2, 2, (16, 2))

    def verdict(seen=good, promised=False, **candidates):
        return check_candidates(candidates, starts, seen, robot, promised)

    assert verdict(block=block, hand=hand) == ("hand", "")
    assert "may be an object's" in verdict(block=block).fault
    assert "two swapped" in verdict(swapped=hand[..., ::-1]).fault
    assert "hardly moves" in verdict(metres=hand / 100).fault
    assert "is shifted" in verdict(shifted=hand + 1.2).fault
    assert "begins at" in verdict(pixels=hand * 100).fault
    assert verdict(rng.normal(2, 1, hand.shape), promised=True, hand=hand) == ("hand", "")


@pytest.fixture(scope="module")
def gantry():
    """A robot that begins at a yaw of 0, and what it records of other episodes."""
    episodes = Hand(lambda turn: turn.as_rotvec()[2], [0, 0, 0], [[0, 0, 0.05]]).warm_up()
    readings = np.stack([episode.poses for episode in episodes])
    return calibrate(episodes[:6], np.concatenate(readings[:6]), Body.UNKNOWN, "last"), readings[6:]


@pytest.mark.parametrize("promised", [False, True])
@pytest.mark.parametrize(("gain", "bias", "noise"), [(0, 0, 1), (0.2, 0, 0.05), (1, 2, 3)])
def test_a_poor_reading_of_the_videos_does_not_refuse_exact_poses(
    gantry, gain, bias, noise, promised
):
    robot, readings = gantry
    seen = np.random.default_rng(0).normal(gain * robot.pose_map(readings) + bias, noise)
    assert not check_candidates({"hand": readings}, readings[:, 0], seen, robot, promised).fault


@pytest.mark.parametrize(
    ("factors", "gain", "fault"),
    [
        ([1000, 1000, 1, 1], 0, "begins at"),
        ([1, 1, 57.3, 1], 0, "far beyond the live robot's range"),
        ([1, 1, -1, 1], 1, "an axis reversed"),
    ],
)
def test_other_units_and_frames_are_refused_even_if_promised(gantry, factors, gain, fault):
    robot, readings = gantry
    seen = np.random.default_rng(0).normal(gain * robot.pose_map(readings), 0.3)
    found = check_candidates({"hand": readings * factors}, readings[:, 0], seen, robot, True)
    assert fault in found.fault


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["states", "robomimic", "LIBERO", "LeRobot"])
def test_what_robosuite_records_becomes_the_live_proprioception(tmp_path, lift, layout):
    pool, arrays, expected = lift
    from robosuite.utils.transform_utils import quat2axisangle

    position, quaternion, fingers = (arrays[key] for key in HAND)
    pose = np.c_[position, [quat2axisangle(each.copy()) for each in quaternion]]
    stored = {
        "states": {"states": arrays["states"]},
        "robomimic": {f"obs/{key}": arrays[key] for key in HAND},
        "LIBERO": {"obs/ee_states": pose, "obs/gripper_states": fingers},
        "LeRobot": {"obs/state": np.c_[pose, fingers]},
    }[layout]
    with h5py.File(tmp_path / "demos.hdf5", "w") as file:
        for key, array in (stored | {"obs/agentview_image": clip(len(pose))}).items():
            file[f"data/demo_0/{key}"] = array
    found = find_candidates(find_episodes(tmp_path)[1], [np.arange(len(pose))], pool).readings
    assert (STATES in found) == (layout == "states")
    assert min(np.abs(readings[0] - expected).max() for readings in found.values()) < 0.01


HAND = ("robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos")


@pytest.fixture(scope="module")
def lift():
    """A live Lift, robosuite's own observations of a hand that turns, and ours of the same."""
    pytest.importorskip("robosuite")
    from subgoal_sac.envs.adapters.robosuite import HEADLESS, Robosuite, stock_env

    settings = Config().env_settings("Lift")
    stock, ours, rows, expected = stock_env(settings, **HEADLESS), Robosuite(settings), [], []
    stock.reset()
    for _ in range(12):
        seen = stock.step(np.array([0.3, -0.2, 0.2, 0.3, -0.4, 0.5, 1]))[0]
        rows.append(seen | {"states": stock.sim.get_state().flatten()})
        ours._set_state(rows[-1]["states"])
        expected.append(ours.proprio())
    ours.close()
    with EnvPool(settings, 1, 1) as pool:
        yield pool, {k: np.stack([row[k] for row in rows]) for k in (*HAND, "states")}, expected


def write_reaching(path, unit=1.0):
    """The target's place comes first in `state`, and then the finger's. Returns the last."""
    env, ends = my_simulator.Reach(), []
    with h5py.File(path, "w") as file:
        for seed in range(6):
            frames = my_simulator.demo(seed)
            env.reset(seed=seed)
            heading = (env.target - env.finger) / np.linalg.norm(env.target - env.finger)
            fingers = env.finger + np.outer(range(len(frames)), heading * my_simulator.SPEED / 2)
            file[f"data/demo_{seed}/obs/image"] = frames
            state = np.c_[np.tile(env.target, (len(frames), 1)), fingers]
            file[f"data/demo_{seed}/obs/state"] = unit * state
            ends.append(fingers[-1])
    return ends


def train(folder, name="run", **changes):
    config = small(folder) | BLIND | {"num_train_steps": 1100, "save_video": False, "cores": 1}
    return api.train(TASK, demos=folder / "a.hdf5", config=config | changes, experiment_name=name)


def planner_of(run):
    return from_state(PlannerTrainer, as_arrays(Checkpoints(run.folder).newest()["practice"]))


@pytest.mark.slow
def test_the_fingers_columns_label_the_demos_and_survive_a_stop(tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "subgoal_sac")
    ends, options = write_reaching(tmp_path / "a.hdf5"), {"practice.refit_frequency": 200}
    run = train(tmp_path, **options)
    assert "taken from obs/state[2:4]" in caplog.text and not planner_of(run).needs_collection
    models = load_models(run.folder, False, "cpu")[1]
    prior = models.tasks[0].prior
    paths = models.robot.pose_map.in_raw_units(prior.paths)
    np.testing.assert_allclose(paths[:, prior.end], ends, atol=0.003)
    assert not prior.uncertainty.any()

    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises((stopping.Stopped, KeyboardInterrupt)):
        patch.setattr(
            Trainer, "step", lambda self: signal.raise_signal(signal.SIGINT) or step(self)
        )
        train(tmp_path, "stopped", **options)
    stopping.received.clear()
    shutil.move(tmp_path / "a.hdf5", tmp_path / "gone")
    resumed = train(tmp_path, "stopped", **options)
    np.testing.assert_equal(to_state(planner_of(resumed)), to_state(planner_of(run)))


@pytest.mark.slow
def test_other_units_are_refused_or_passed_over_with_the_reason(tmp_path, caplog):
    caplog.set_level(logging.INFO, "subgoal_sac")
    write_reaching(tmp_path / "a.hdf5", unit=100)
    with pytest.raises(api.UserError, match=r"begins at \[50, 50\], and the live robot at \[0.5, "):
        train(tmp_path, **{"demos.use_poses": True})
    assert planner_of(train(tmp_path, num_train_steps=900)).needs_collection
    assert "labelled from video: no array is the live robot's pose" in caplog.text


@pytest.mark.slow
def test_a_request_that_cannot_be_met_is_refused_before_warm_up(tmp_path):
    my_simulator.write_videos(tmp_path / "videos", 3)
    config = small(tmp_path) | {"demos.use_poses": True}
    for demos, changes, message in (
        (None, {}, "needs demos.path"),
        (tmp_path / "videos", {"base_policy": "none", "embedding.loss": "time"}, "labels no demos"),
        (tmp_path / "videos", {}, "the files hold no proprioception"),
    ):
        with pytest.raises(api.UserError, match=message):
            api.train(TASK, demos=demos, config=config | changes)
