import pytest

from subgoal_sac.config import Config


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
