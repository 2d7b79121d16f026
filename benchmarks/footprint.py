"""Training steps a second, memory and a checkpoint's size, on one core, beside another commit's.

python benchmarks/footprint.py --against=COMMIT -- --env_name=door-open

The flags after `--` go to both runs. Run it on an idle machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from absl import app, flags
from commits import ROOT, checked_out

from subgoal_sac.core.hardware import used_memory
from subgoal_sac.runs.checkpoints import Checkpoints
from subgoal_sac.runs.evidence import Evidence

AGAINST = flags.DEFINE_string("against", None, "The other commit.", required=True)
STEPS = flags.DEFINE_integer("steps", 6000, "Of each run, warm-up included.")
WARM_UP = 2000
# Only training is timed, so evaluation is cut to the least.
KEYS = {
    "cores": 1,
    "num_seed_steps": WARM_UP,
    "num_eval_episodes": 1,
    "num_validation_episodes": 1,
    "switch.check_frequency": 0,
}


def measure(code: Path, options: list[str]) -> dict[str, float]:
    keys = [f"--config.{k}={x}" for k, x in (KEYS | {"num_train_steps": STEPS.value}).items()]
    command = [sys.executable, str(code / "train_sac.py"), "--experiment_name=run", *keys, *options]
    with tempfile.TemporaryDirectory() as folder:
        variables, peak = os.environ | {"PYTHONPATH": str(code)}, 0
        trainer = psutil.Popen(command, cwd=folder, env=variables, stdout=sys.stderr)
        trainer.cpu_affinity(trainer.cpu_affinity()[:1])
        while trainer.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, used_memory(trainer.pid))
            time.sleep(0.5)
        if trainer.returncode:
            raise subprocess.CalledProcessError(trainer.returncode, command)
        run = Path(folder, "checkpoints/runs/run/0")
        evidence = Evidence.read(run)
        assert evidence
        return {
            "steps_per_s": round((evidence.sim_steps - WARM_UP) / evidence.seconds["training"], 1),
            "seconds": round(sum(evidence.seconds.values()), 1),
            "peak_memory_gb": round(peak / 1e9, 2),
            "checkpoint_mb": round(Checkpoints(run).paths()[-1].stat().st_size / 1e6, 1),
        }


def main(arguments: list[str]) -> None:
    with checked_out(AGAINST.value) as other:
        codes = {"this": ROOT, AGAINST.value: other}
        print(json.dumps({name: measure(code, arguments[1:]) for name, code in codes.items()}))


if __name__ == "__main__":
    app.run(main)
