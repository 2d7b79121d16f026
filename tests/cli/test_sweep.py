import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from common import ENCODER, command

from subgoal_sac.cli.sweeps import local, states
from subgoal_sac.config import Config, Job
from subgoal_sac.core import storage, task_sets
from subgoal_sac.perception.encoders import backbones, r3m
from subgoal_sac.runs import grid, run_files
from subgoal_sac.runs.checkpoints import Checkpoints
from subgoal_sac.training import launch

pytestmark = pytest.mark.slow

SWEEP = ["sweep", "--tasks=reach", "--seeds=0", "--config.save_dir=runs"]
JOB = Job(env_name="reach", experiment_name="sweep/reach", config=Config(save_dir="runs"))


def write_run(steps):
    run_files.write_config(JOB, "r3m-18", "int8", "cpu", {})
    run_files.write_scores(JOB.folder, [{"sim_steps": steps, "wall_s": 1, "success_rate": 0.5}])


def column(result, index):
    return [line.split()[index] for line in result.out.splitlines()]


def test_variants_get_their_own_folders_inside_the_sweep():
    varied = {"epsilon": ["0.1", "0.3"], "encoder.name": ["../a b"]}
    jobs = grid.expand(
        "s", ["reach", "reach"], ["0", "1"], varied, {"": None}, {"save_dir": "r"}, {}
    )
    assert [str(job.folder) for job in jobs] == [
        f"r/s/reach/epsilon={epsilon},encoder.name=..%2Fa%20b/{seed}"
        for epsilon in (0.1, 0.3)
        for seed in (0, 1)
    ]
    assert [job.config.epsilon for job in jobs] == [0.1, 0.1, 0.3, 0.3]


def test_presets_run_side_by_side(cli):
    Path("sparse.yaml").write_text("reward: {progress: 0}")
    Path("wide.json").write_text('{"sac": {"hidden_dim": 512}, "save_dir": "other"}')
    result = cli(*SWEEP, "--presets=sparse.yaml,wide.json", "--status")
    assert result.code == 0
    assert column(result, 1) == ["runs/sweep/reach/sparse/0", "runs/sweep/reach/wide/0"]

    presets = {"sparse": "sparse.yaml", "wide": "wide.json"}
    jobs = grid.expand("s", ["reach"], ["0"], {"epsilon": ["0.1"]}, presets, {"save_dir": "r"}, {})
    assert [
        (j.experiment_name, j.config.reward.progress, j.config.sac.hidden_dim) for j in jobs
    ] == [
        ("s/reach/sparse/epsilon=0.1", 0, Config().sac.hidden_dim),
        ("s/reach/wide/epsilon=0.1", Config().reward.progress, 512),
    ]
    assert "one save_dir" in cli(*SWEEP[:-1], "--presets=sparse.yaml,wide.json").err
    assert "name of its own" in cli(*SWEEP, "--presets=wide.json,a/wide.py").err
    assert "either --config" in cli(*SWEEP, "--presets=wide.json", "--config=sparse.yaml").err


def test_a_key_is_not_both_set_and_varied(cli):
    assert "not both" in cli(*SWEEP, "--vary=cores=1,2", "--config.cores=3", "--status").err


def test_mt10_and_mt50_are_meta_worlds_own_sets(cli):
    from metaworld.env_dict import MT10_V3, MT50_V3

    for name, stock in (("MT10", MT10_V3), ("mt50", MT50_V3)):
        folders = column(cli(*SWEEP, f"--tasks={name},reach", "--status"), 1)
        assert sorted(f"{Path(folder).parent.name}-v3" for folder in folders) == sorted(stock)
    assert [len(tasks) for tasks in task_sets.DIFFICULTIES.values()] == [28, 11, 6, 5]


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ("sac.actor_lr=0.5", "changed"),
        ("frame_stack=2", "changed"),
        ("num_train_steps=500", "changed"),
        ("num_train_steps=1e7", "stopped"),
        ("log_frequency=7", "finished"),
    ],
)
def test_old_results_do_not_pass_for_those_of_a_changed_key(cli, change, state):
    write_run(JOB.config.num_train_steps)
    shown = cli(*SWEEP, f"--config.{change}", "--status")
    assert (column(shown, 0), shown.code) == ([state], int(state == "changed"))
    if state == "changed":
        refused = cli(*SWEEP, "--seeds=0,1", f"--config.{change}")
        assert refused.code == 1 and f"{change.partition('=')[0]} was" in refused.err
        assert not Path("runs/sweep/reach/1").exists()


@pytest.mark.parametrize(("name", "cause"), [("SIGKILL", "killed"), ("SIGSEGV", "Segmentation")])
def test_a_run_that_dies_has_failed_with_its_cause(cli, name, cause):
    write_run(100)
    script = f"""
import pathlib, signal
from subgoal_sac.cli.sweeps import states
with states.attempt(pathlib.Path("{JOB.folder}")):
    signal.raise_signal(signal.{name})
"""
    subprocess.run([sys.executable, "-c", script])
    shown = cli(*SWEEP, "--status")
    assert (column(shown, 0), shown.code) == (["failed"], 1)
    assert cause in shown.out


@pytest.mark.parametrize("ends", [True, False])
def test_a_sweep_waits_for_an_orphaned_run_and_resumes_it_if_it_stops(cli, monkeypatch, ends):
    write_run(100)
    orphan, resumed = ExitStack(), []
    orphan.enter_context(storage.exclusive(JOB.folder / states.ATTEMPT, wait=False))
    shown = cli(*SWEEP, "--status")
    assert (column(shown, 0), shown.code) == (["running"], 1)
    with storage.exclusive(Path("runs/sweep"), wait=False):
        assert cli(*SWEEP, "--status").code == 0, "with its sweep alive, it is no orphan"

    def while_waiting(_seconds):
        if ends:
            write_run(JOB.config.num_train_steps)
        orphan.close()

    def submit(_executor, task):
        resumed.append(task.job.folder)
        write_run(JOB.config.num_train_steps)
        return SimpleNamespace(done=lambda: True, paths=SimpleNamespace(stdout=""))

    monkeypatch.setattr(local, "time", SimpleNamespace(sleep=while_waiting))
    monkeypatch.setattr(local, "_submit", submit)
    result = cli(*SWEEP)
    assert (column(result, 0), result.code) == (["finished"], 0)
    assert resumed == ([] if ends else [JOB.folder])


@pytest.mark.parametrize(("begun", "wanted"), [(False, [ENCODER] * 3), (True, ["r3m-18"] * 2)])
def test_an_outage_of_the_hub_gives_no_seed_another_encoder(cli, monkeypatch, begun, wanted):
    used, outages = [], [r3m.WeightsUnavailable("The hub is down.")]

    def locate(_name):
        if outages:
            raise outages.pop()

    def train(*_, **__):
        used.append(backbones.load_backbone("auto", "map", (32, 32)))

    def submit(_executor, task):
        monkeypatch.setattr(os, "environ", dict(variables))  # Each run is a process of its own.
        with suppress(SystemExit):
            task()
        return SimpleNamespace(done=lambda: True, paths=SimpleNamespace(stdout=""))

    if begun:
        write_run(JOB.config.num_train_steps)
    variables = dict(os.environ)
    monkeypatch.setattr(r3m, "locate", locate)
    monkeypatch.setattr(r3m, "load", lambda _: None)
    monkeypatch.setattr(backbones, "_load_timm", lambda *_: None)
    monkeypatch.setattr(backbones, "Backbone", lambda name, *_: name)
    monkeypatch.setattr(launch, "launch", train)
    monkeypatch.setattr(states, "faulthandler", Mock())
    monkeypatch.setattr(local, "_submit", submit)
    cli(*SWEEP, "--seeds=0,1,2,3" if begun else "--seeds=0,1,2")
    assert used == wanted


def test_a_sweep_survives_ctrl_c_and_a_failing_run(cli, tiny):
    flags = ["sweep", *tiny, "--tasks=door-open", "--seeds=0", "--config.threshold_for_vgen=2"]
    flags += ["--vary=render.camera=ceiling,auto", "--config.num_train_steps=2400", "--jobs=2"]
    good = Path("runs/sweep/door-open/render.camera=auto/0")

    assert column(cli(*flags, "--status"), 0) == ["new", "new"]
    with subprocess.Popen(command(*flags), process_group=0) as sweep:
        while not Checkpoints(good).paths() and sweep.poll() is None:
            time.sleep(0.1)
        os.killpg(sweep.pid, signal.SIGINT)
    assert sweep.returncode == 130
    assert column(cli(*flags, "--status"), 0)[1] == "stopped"

    result = cli(*flags)
    assert (result.code, column(result, 0)) == (1, ["failed", "finished"])
    assert "No camera 'ceiling'" in result.out
    assert cli(*flags, "--status").code == 1
    logs = "".join(path.read_text() for path in Path("runs/sweep/logs").glob("*.out"))
    assert "Saved at step" in logs and "Resuming" in logs

    again = cli(*flags[:-3], "--vary=render.camera=auto", "--config.num_train_steps=2400")
    assert (again.code, column(again, 0)) == (0, ["finished"])
    assert "started" not in again.err
    assert "frame_stack was 1" in cli(*flags, "--config.frame_stack=2", "--status").out
