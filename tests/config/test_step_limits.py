import pytest

from subgoal_sac.config import Config
from subgoal_sac.core.gym_registry import gym_limit


@pytest.mark.parametrize(
    ("task", "limit"),
    [
        ("Square_D2", 400),
        ("MugCleanup_O2", 500),
        ("CoffeePreparation_D1", 800),
        ("PickPlace_D0", 1000),
        ("PickPlaceCan", 400),
        ("ToolHang", 700),
        ("Stack", 200),
        ("Lift,NutAssemblySquare", 400),
    ],
)
def test_a_task_gets_its_benchmarks_step_limit(task, limit):
    assert Config().env_settings(task).episode_length == limit


@pytest.mark.parametrize(("kwargs", "limit"), [("{}", 60), ('{"max_episode_steps": 150}', 150)])
def test_a_gym_env_gets_its_own_limit_and_enough_agent_steps(kwargs, limit):
    config = Config(env={"kwargs": kwargs, "proprio": "finger"})
    config = config.for_task("gym/my_simulator:Reach-v0")
    assert (config.episode_length, config.action_repeat) == (limit, min(4, limit // 25))


def test_an_id_without_a_version_has_the_limit_of_the_one_that_is_made():
    assert gym_limit("gym/my_simulator:Reach", "{}", "") == 60
