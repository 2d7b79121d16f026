"""Recorded actions are used only where they mean what they meant to their recorder."""

import json

import h5py
import numpy as np
import pytest
from common import SLIDER
from demo_files import clip, live, opened

from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.demo_actions import checked_actions

STEPS = np.tile([0.2, -0.1, 0.4, 0, 0, 0.1, -1], (5, 1))
HAND = np.tile([0.1, 0.0, 0.9], (5, 1))
STALE = {"env_name": "Lift", "env_kwargs": {"controller_configs": {"control_delta": True}}}


def used(root, task, actions, header=None):
    with h5py.File(root / "a.hdf5", "w") as file:
        file["data/demo_0/obs/agentview_image"], file["data/demo_0/actions"] = clip(5), actions
        file["data/demo_0/obs/robot0_eef_pos"] = HAND
        file["data"].attrs.update({"env_args": json.dumps(header)} if header else {})
    simulator = live(task, "lift")
    (demo,) = opened(root, simulator)
    return checked_actions(demo, simulator.spec)


def test_overshoot_is_clipped_only_where_the_simulator_clips_it(tmp_path):
    actions = STEPS.copy()
    actions[2, 1] = 3.75
    assert used(tmp_path, "Lift", actions, STALE)[:, 1] == pytest.approx([-0.1, -0.1, 1, -0.1])
    with pytest.raises(UserError, match=r"step 2 of a demo, action 1 is 3.75.*takes -1 to 1"):
        used(tmp_path, SLIDER, actions)
    assert used(tmp_path, SLIDER, STEPS * 1.00001).min() == -1


def test_other_units_are_refused_there_too(tmp_path):
    with pytest.raises(UserError, match="not in the units of Lift"):
        used(tmp_path, "Lift", STEPS * [1000, 1000, 1000, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("turn", "header"), [([2.2, 2.2, 0], STALE), ([2.2, 2.2, 0], None), ([0, 0.5, 0], STALE)]
)
def test_absolute_poses_are_not_taken_for_steps(tmp_path, turn, header):
    poses = np.c_[HAND + 0.01, np.tile([*turn, -1], (5, 1))]
    with pytest.raises(UserError, match="absolute poses"):
        used(tmp_path, "Lift", poses, header)


@pytest.mark.parametrize(
    ("task", "stored", "meant"),
    [
        ("libero_goal/0", [1, 0, 0, 1], [-1, 1, 1, -1]),
        ("libero_goal/0", [1, 1, 1, 1], [-1, -1, -1, -1]),
        ("libero_goal/0", [0, 1, 1, 0], [-1, 1, 1, -1]),
        ("libero_goal/0", [1, 1, -1, 1], [1, 1, -1, 1]),
        ("Lift", [1, 0, 0, 1], [-1, 1, 1, -1]),
        ("Lift", [0, 0, 1, 1], [0, 0, 1, 1]),
        ("Lift", [1, 1, 1, 1], [1, 1, 1, 1]),
        (SLIDER, [1, 0, 0, 1], [1, 0, 0, 1]),
    ],
)
def test_a_gripper_that_is_stored_as_0_and_1_keeps_its_meaning(tmp_path, task, stored, meant):
    actions = used(tmp_path, task, np.c_[STEPS[:, :6], [*stored, stored[-1]]])
    np.testing.assert_allclose(actions, np.c_[STEPS[:4, :6], meant], atol=1e-9)
