import csv
from pathlib import Path

import numpy as np
import pytest

from subgoal_sac import run_files
from subgoal_sac.config import Config, Job
from subgoal_sac.experiments import grid
from subgoal_sac.experiments.statistics import interval


def write_run(name, task, seed, rates):
    config = Config(save_dir="runs", num_train_steps=2000)
    job = Job(env_name=task, experiment_name=f"{name}/{task}", seed=seed, config=config)
    run_files.write_config(job, "r3m-18", "int8", "cpu")
    rows = [
        {"sim_steps": 1000 * index, "wall_s": 60 * index + seed, "success_rate": rate}
        for index, rate in enumerate(rates, 1)
    ]
    run_files.write_scores(job.folder, rows)
    return job


def table():
    with Path("report/table.csv").open() as file:
        return list(csv.DictReader(file))


def test_the_table_holds_finished_runs_and_names_the_others(cli):
    jobs = [
        write_run("ours", "reach", 0, [0.1, 0.6]),
        write_run("ours", "reach", 1, [0.2, 1.0]),
        write_run("ours", "push", 0, [0.0, 0.2]),
        write_run("ours", "push", 1, [0.9]),
    ]
    planned = jobs[0].model_copy(update={"experiment_name": "ours/soccer"})
    grid.write_manifest(Path("runs/ours"), [*jobs, planned])
    result = cli("report", "runs", "runs/ours")
    assert [(r["name"], r["task"], r["success_mean"], r["low"], r["high"]) for r in table()] == [
        ("ours", "push", "0.200", "", ""),
        ("ours", "reach", "0.800", "0.600", "1.000"),
        ("ours", "all tasks", "0.500", "0.400", "0.600"),
    ]
    for text in (result.out, Path("report/table.md").read_text()):
        assert "Unfinished: runs/ours/push/1, at step 1,000 of 2,000" in text
        assert "Missing: runs/ours/soccer/0" in text
    for axis in ("steps", "time"):
        assert Path(f"report/success_by_{axis}.png").read_bytes()[:4] == b"\x89PNG"
        assert Path(f"report/success_by_{axis}.pdf").read_bytes()[:4] == b"%PDF"


def test_names_stay_text(cli):
    write_run(r"=$\bad{$ a|b_c 5%", "reach", 0, [0, 1])
    write_run("plain", "reach", 0, [0, 1])
    assert cli("report", "runs").code == 0
    assert table()[0]["name"] == r"'=$\bad{$ a|b_c 5%"
    assert r"| =\$\\bad{\$ a\|b\_c 5% |" in Path("report/table.md").read_text()
    latex = r"=\$\textbackslash{}bad\{\$ a\textbar{}b\_c 5\% &"
    assert latex in Path("report/table.tex").read_text()


def test_the_interquartile_mean_ignores_outliers():
    values = np.array([[0.0], [0.8], [0.9], [1.0]])
    assert interval(values, ["reach"] * 4, "iqm")[0] == pytest.approx([0.85])
    assert interval(values, ["reach"] * 4, "mean")[0] == pytest.approx([0.675])
