import pytest

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError

GYM = "gym/my_simulator:Reach-v0"


@pytest.mark.parametrize(
    ("task", "robot"),
    [("reach", "Panda"), ("reach", "UR5e"), ("libero_goal/3", "UR5e"), (GYM, "Panda")],
)
def test_a_robot_that_a_simulator_does_not_have_is_refused(task, robot):
    with pytest.raises(UserError, match=f"env.robot is for robosuite, not {task}"):
        Config(env={"robot": robot}).for_task(task)


@pytest.mark.parametrize(
    ("task", "typed", "used"),
    [("reach", "auto", "Sawyer"), ("Lift", "auto", "Panda"), ("Lift", "UR5e", "UR5e")],
)
def test_the_config_names_the_robot_that_is_used(task, typed, used):
    config = Config(env={"robot": typed}).for_task(task)
    assert config.env.robot == config.for_task(task).env.robot == used
