import numpy as np

from subgoal_sac.evaluation.audit import Scored, verdict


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
