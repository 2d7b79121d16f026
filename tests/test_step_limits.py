from pathlib import Path

import pytest

from subgoal_sac import run_files, tasks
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


def test_a_run_keeps_the_limit_that_it_began_with(cli, tiny, monkeypatch):
    options = "episode_length=0 num_train_steps=400 num_seed_steps=400 threshold_for_vgen=2"
    flags = ["train", "--env_name=reach", *tiny, *(f"--config.{o}" for o in options.split())]
    assert cli(*flags).code == 0
    monkeypatch.setattr(tasks, "step_limit", lambda _: 400)
    assert cli(*flags, "--resume").code == 0
    assert run_files.read_config(Path("runs/reach/0"))[0].config.episode_length == 200
    assert "was 200, now 300" in cli(*flags, "--resume", "--config.episode_length=300").err
