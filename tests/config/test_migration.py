"""A resume takes the stored config, and then what was typed."""

import numpy as np
import pytest
import yaml
from common import ROOT
from scipy.spatial.transform import Rotation

from subgoal_sac.config import Config, Job
from subgoal_sac.config.loading import resumed_job, typed_keys
from subgoal_sac.config.migration import stored_job
from subgoal_sac.core.errors import UserError
from subgoal_sac.runs import run_files
from subgoal_sac.runs.migrations import open_loop_runs

FIRST_DEFAULTS = {
    "num_seed_steps": 4000,
    "threshold_for_vgen": 0.8,
    "episode_length": 200,
    "render": {"camera": "hand", "quality": "fast"},
    "planner": {"updates": 600},
    "use_hand": True,
    "demos": {"use_actions": False},
    "guide": {"infer_actions": True, "entropy_drop": 0.9, "extra_updates": 1},
    "sac": {"guide_weight": 3.0, "target_entropy": -0.5, "updates_per_step": 1},
}


def job(task, **config):
    return Job(env_name=task, experiment_name=task, config=Config(**config))


def first_release(task, **changes):
    return stored_job(
        {"env_name": task, "experiment_name": task, "defaults": 1}, FIRST_DEFAULTS | changes
    )


@pytest.mark.parametrize("task", ["door-open", "PickPlaceCan"])
def test_the_command_that_began_a_first_release_run_resumes_it_unchanged(task):
    stored = first_release(task)
    assert (stored.config.base_policy, stored.config.sac.updates_per_step) == ("clone", 2)
    assert resumed_job(stored, {"env_name": task}) == stored


def test_a_fixed_camera_had_no_base_policy():
    stored = first_release("door-open", render={"camera": "corner2", "quality": "fast"})
    assert (stored.config.base_policy, stored.config.sac.target_entropy) == ("none", -0.5)
    assert resumed_job(stored, {"render.camera": "corner2"}) == stored


def test_demo_actions_are_cloned_from_any_camera_or_refused():
    keys = {"render": {"camera": "corner4"}, "demos": {"use_actions": True}}
    assert job("door-open", **keys).config.base_policy == "clone"
    with pytest.raises(ValueError, match=r"would leave demos.use_actions unused"):
        job("door-open", base_policy="follow", **keys)
    stored = first_release("door-open", base_policy="follow", **keys).config
    assert (stored.base_policy, stored.demos.use_actions) == ("follow", False)


def test_a_typed_value_that_equals_the_default_is_honoured_or_refused():
    stored, default = first_release("door-open"), Config()
    resumed = resumed_job(stored, {"threshold_for_vgen": str(default.threshold_for_vgen)})
    assert run_files.differences(stored, resumed) == {
        "threshold_for_vgen": (0.8, default.threshold_for_vgen)
    }
    for typed in {"num_seed_steps": default.num_seed_steps}, {"init_from": "another/run"}:
        with pytest.raises(UserError, match=f"{next(iter(typed))} was"):
            run_files.check_resumable(stored, resumed_job(stored, typed))


def test_a_typed_target_entropy_is_the_one_that_is_used():
    stored = job("door-open", sac={"target_entropy": -0.2})
    assert stored.config.sac.target_entropy == -0.2
    assert resumed_job(stored, {"sac.target_entropy": "-0.2"}) == stored
    assert resumed_job(stored, {}) == stored


def test_a_python_config_types_only_the_keys_that_it_sets(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "from subgoal_sac import configs\n"
        "def get_config():\n"
        "    config = configs.get_config()\n"
        "    config.sac.actor_lr = config.sac.actor_lr\n"
        "    config.update(cores=1, render={'image_size': 64})\n"
        "    return config\n"
    )
    assert set(typed_keys(str(path), {})) == {"sac.actor_lr", "cores", "render.image_size"}


@pytest.mark.parametrize(
    ("keys", "kept"),
    [({}, 32), ({"encoder": {"projection_dim": 128}}, 128), ({"base_policy": "none"}, 128)],
)
def test_a_run_with_keypoints_keeps_fewer_features_unless_their_number_is_typed(keys, kept):
    first = job("door-open", **keys)
    assert first.config.encoder.projection_dim == kept
    assert resumed_job(first, {}) == first


def test_a_typed_action_repeat_is_kept_under_a_short_time_limit():
    keys = {"env": {"proprio": "finger"}, "episode_length": 50}
    assert job("gym/my_simulator:Reach-v0", action_repeat=8, **keys).config.action_repeat == 8


def test_long_names_get_short_folders_of_their_own_and_others_keep_theirs(tmp_path):
    def folder(name):
        return Job(
            env_name="reach", experiment_name=name, config={"save_dir": str(tmp_path)}
        ).folder

    assert folder("a" * 255) == tmp_path / ("a" * 255) / "0"
    for ending in "12":
        folder(f"sweep/{'é' * 200}{ending}").mkdir(parents=True)


def test_a_runs_config_holds_the_values_really_used_and_reads_back_the_same(tmp_path):
    cloned = job("door-open", demos={"use_actions": True}, save_dir=str(tmp_path))
    run_files.write_config(cloned, "any", "float32", "cpu", {})
    written = yaml.safe_load((cloned.folder / "config.yaml").read_text())
    assert (written["sac"]["discount"], written["embedding"]["loss"]) == (0.95, "time")
    assert run_files.read_config(cloned.folder)[0] == cloned
    assert run_files.read_config(ROOT / "tests/formats/v1/run")[0].env_name == "door-open"


def test_a_wrists_stored_sines_become_its_rotation_vector_on_the_same_scale():
    rng, start = np.random.default_rng(0), Rotation.from_euler("xyz", [3.0, 0.1, 1.5])

    def readings(turns):
        rows = (Rotation.from_rotvec(turns) * start).as_matrix()[:, :2].reshape(-1, 6)
        return np.c_[rng.normal(1, 0.1, (len(rows), 3)), rows, rng.random(len(rows))]

    # Format 4 mixed the readings linearly, and then standardised them.
    (x, y, z), none, same = start.as_matrix(), np.zeros(3), np.eye(10)
    sines = np.array([[*none, *-z], [*z, *none], [*-y / 2, *x / 2]])
    mix, usual = np.r_[same[:3], sines @ same[3:9], same[9:]], rng.normal(0.01, 0.02, (200, 3))
    seen = readings(usual)
    stored = {"mean": seen.mean(0), "basis": mix / (seen @ mix.T).std(0)[:, None]}

    pose_map = open_loop_runs._pose_map(stored, labels_wrist=True)
    before = (seen - stored["mean"]) @ stored["basis"].T
    np.testing.assert_allclose(pose_map(seen), before, atol=0.1)
    far = np.radians(150) * np.eye(3)
    poses = pose_map.in_raw_units(pose_map(readings(far)))
    np.testing.assert_allclose(poses[:, 3:6], far, atol=0.005)
