import numpy as np
import pytest

from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.envs.adapters.gym_info import correction, instruction

SPEC = EnvSpec(np.zeros(2), np.full(2, 2.0))


@pytest.mark.parametrize(
    ("info", "action"),
    [
        ({}, None),
        ({"intervene_action": None}, None),
        ({"intervene_action": [0, 0]}, [0, 0]),
        ({"intervene_action": [[1, 3]]}, [1, 2]),
        ({"final_info": {"intervene_action": [1, 1]}}, [1, 1]),
        ({"is_intervention": False, "teleop_action": [1, 1]}, None),
        ({"is_intervention": np.True_, "teleop_action": [1, 0]}, [1, 0]),
    ],
)
def test_a_persons_action_is_read_under_either_projects_keys(info, action):
    np.testing.assert_equal(correction(info, SPEC), action)


@pytest.mark.parametrize("action", [None, [1, 1, 1], [np.nan, 0], "left"])
def test_a_correction_that_is_no_action_is_refused(action):
    with pytest.raises(UserError, match=r"teleop_action.*2 finite values"):
        correction({"is_intervention": True, "teleop_action": action}, SPEC)


def test_an_instruction_is_one_string():
    assert (instruction({}), instruction({"instruction": np.str_("lift")})) == ("", "lift")
    with pytest.raises(UserError, match="one string"):
        instruction({"instruction": ["lift", "drop"]})
