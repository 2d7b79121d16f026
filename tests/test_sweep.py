import os
import signal
import subprocess
import time
from pathlib import Path

from conftest import command

from subgoal_sac.experiments import grid
from subgoal_sac.training.checkpoints import Checkpoints


def test_variants_get_their_own_folders_inside_the_sweep():
    varied = {"epsilon": ["0.1", "0.3"], "encoder.name": ["../a b"]}
    jobs = grid.expand("s", ["reach", "reach"], ["0", "1"], varied, None, {"save_dir": "r"}, {})
    assert [str(job.folder) for job in jobs] == [
        f"r/s/reach/epsilon={epsilon},encoder.name=..%2Fa%20b/{seed}"
        for epsilon in (0.1, 0.3)
        for seed in (0, 1)
    ]
    assert [job.config.epsilon for job in jobs] == [0.1, 0.1, 0.3, 0.3]


def test_a_sweep_survives_ctrl_c_and_a_failing_run(cli, tiny):
    flags = ["sweep", *tiny, "--tasks=door-open", "--seeds=0", "--config.threshold_for_vgen=2"]
    flags += ["--vary=render.camera=ceiling,auto", "--config.num_train_steps=2400", "--jobs=2"]
    good = Path("runs/sweep/door-open/render.camera=auto/0")

    def states(result):
        return [line.split()[0] for line in result.out.splitlines()]

    assert states(cli(*flags, "--status")) == ["new", "new"]
    with subprocess.Popen(command(*flags), process_group=0) as sweep:
        while not Checkpoints(good).paths() and sweep.poll() is None:
            time.sleep(0.1)
        os.killpg(sweep.pid, signal.SIGINT)
    assert sweep.returncode == 130
    assert states(cli(*flags, "--status"))[1] == "stopped"

    result = cli(*flags)
    assert (result.code, states(result)) == (1, ["failed", "finished"])
    assert "No camera 'ceiling'" in result.out
    logs = "".join(path.read_text() for path in Path("runs/sweep/logs").glob("*.out"))
    assert "Saved at step" in logs and "Resuming" in logs

    again = cli(*flags[:-3], "--vary=render.camera=auto", "--config.num_train_steps=2400")
    assert (again.code, states(again)) == (0, ["finished"])
    assert "started" not in again.err
    assert "frame_stack was 1" in cli(*flags, "--config.frame_stack=2", "--status").out
