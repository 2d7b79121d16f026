"""SAC learns what its teacher cannot do, and the progress reward is what shows it the way."""

import dragging
import pytest
from toy import rows, small

from subgoal_sac import api

pytestmark = pytest.mark.slow

CONFIG = {
    "num_train_steps": 6500,
    "num_seed_steps": 500,
    "action_repeat": 1,
    "practice.steps": 1000,
    "practice.refit_frequency": 500,
    "env.gripper": "none",
    "demos.check": False,
    "guide": {"episodes": 4, "fit_updates": 500},
    "keypoints": {"count": 2, "starts": 16, "updates": 150},
    "threshold_for_vgen": 2,
    "sac": {"updates_per_step": 1, "batch_size": 64, "actor_tau": 0.02, "compile": False},
    "save_video": False,
}


def trained(folder, **changes):
    dragging.write_videos(folder / "videos")
    config = small(folder) | CONFIG | changes
    return rows(api.train(dragging.TASK, demos=folder / "videos", config=config).folder)[-1]


def test_sac_solves_a_task_that_its_teacher_never_does(tmp_path):
    last = trained(tmp_path)
    assert (last["acted_by"], float(last["base_success_rate"])) == ("sac", 0)
    assert min(float(last["success_rate"]), float(last["final_success_rate"])) >= 0.7


def test_without_the_progress_reward_it_does_not(tmp_path):
    assert float(trained(tmp_path, **{"reward.progress": 0})["success_rate"]) <= 0.1
