import shutil

import my_simulator
import numpy as np
import pytest
from demo_files import write_video
from toy import BLIND, TASK, small

from subgoal_sac import api
from subgoal_sac.evaluation.audit import Scored, verdict
from subgoal_sac.evaluation.auditing import audit_run

pytestmark = pytest.mark.slow


def trial(learned, flag=0.0):
    return Scored(np.array([learned + flag]), np.array([learned]), solved=flag > 0)


def faults(**others):
    return verdict({"demo": [trial(5, flag=3)] * 2, **others})["faults"]


def test_the_success_flag_cannot_hide_a_fooled_reward():
    assert faults(idle=[trial(1)] * 2, beside=[trial(6)] * 2) == ["beside"]


def test_a_behaviour_that_solves_the_task_is_no_fault():
    assert faults(open_gripper=[trial(9, flag=3), trial(4)]) == []


def test_finishing_must_out_earn_hovering_from_every_start():
    assert faults(hovering=[trial(6), trial(7)]) == []
    assert faults(hovering=[trial(0), trial(8)]) == ["hovering"]


def test_the_runs_own_demos_cannot_test_it(tmp_path):
    my_simulator.write_videos(videos := tmp_path / "videos", 3)
    config = small(tmp_path) | BLIND | {"num_seed_steps": 120, "num_train_steps": 120}
    run = api.train(TASK, demos=videos, config=config, device="cpu")

    def audited(demos=""):
        return audit_run(run.folder, None, 5, str(demos), "cpu")["episodes"]

    with pytest.raises(api.UserError, match=r"learned from every demo.*--demos"):
        audited()
    copies = shutil.copytree(videos, tmp_path / "copies")
    write_video(copies / "demo_3.mp4", np.stack(my_simulator.demo(0)))  # compressed differently
    write_video(copies / "demo_4.mp4", np.stack(my_simulator.demo(50)))
    assert audited(copies) == 1
