"""Kills a run with SIGKILL at random moments, and checks that it ends as an unbroken one does.

python benchmarks/kill_test.py [--kills=20]
"""

import csv
import math
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from absl import app, flags

from subgoal_sac.runs.checkpoints import Checkpoints

ROOT = Path(__file__).parents[1]
RUN = Path("runs/door-open/0")
STEPS = 9600
SWITCH = 1200
MAX_DELAY_S = 0.5
COMMAND = [
    *(sys.executable, str(ROOT / "train_sac.py"), f"--config={ROOT / 'configs/debug.py'}"),
    *("--env_name=door-open", "--device=cpu", "--resume", "--config.save_dir=runs"),
    *(f"--config.num_train_steps={STEPS}", "--config.checkpoint_frequency=100"),
    "--config.encoder.name=timm/resnet18.a1_in1k",
]
SET_UP_SHARE = 0.2  # of the kills; these come first, before there is a checkpoint

KILLS = flags.DEFINE_integer("kills", 20, "How many times to kill the run.", 1)
SEED = flags.DEFINE_integer("seed", 0, "Decides the moments.")


def start(folder: Path) -> subprocess.Popen[bytes]:
    folder.mkdir(exist_ok=True)
    with (folder / "log").open("ab") as log:
        return subprocess.Popen(COMMAND, cwd=folder, stderr=log)


def await_step(process: subprocess.Popen[bytes], folder: Path, step: int, limit: float) -> None:
    """Until this process is training and `step` has been saved, or `limit` seconds have passed."""
    config, began = folder / RUN / "config.yaml", time.time()
    while process.poll() is None and time.time() < began + limit:
        if config.exists() and config.stat().st_mtime > began and saved_step(folder) >= step:
            return
        time.sleep(0.02)


def saved_step(folder: Path) -> int:
    paths = Checkpoints(folder / RUN).paths()
    return int(paths[-1].stem.removeprefix("step_")) if paths else 0


def leaves(value: Any, path: str = "") -> dict[str, Any]:
    """With tensors as bytes, so that they compare exactly, as texts and numbers do."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items for k, v in leaves(item, f"{path}/{key}").items()}
    return {path: value.numpy().tobytes() if torch.is_tensor(value) else value}


def outcome(folder: Path) -> tuple[Any, Any]:
    with (folder / RUN / "eval.csv").open() as file:
        rows = [row | {"wall_s": ""} for row in csv.DictReader(file)]
    state = Checkpoints(folder / RUN).newest() or {}
    return rows, leaves({part: state[part] for part in ("policy", "learner")})


def main(_: list[str]) -> None:
    rng = random.Random(SEED.value)
    with tempfile.TemporaryDirectory() as scratch:
        unbroken, broken = Path(scratch, "unbroken"), Path(scratch, "broken")
        began, process = time.time(), start(unbroken)
        await_step(process, unbroken, 0, math.inf)
        set_up = time.time() - began
        process.wait()
        early = int(SET_UP_SHARE * KILLS.value)
        # Moments follow the run's progress, so that a change in the machine's load loses none.
        steps = [SWITCH, *(rng.randrange(STEPS * 3 // 4) for _ in range(KILLS.value - early - 1))]
        for kill, step in enumerate([0] * early + sorted(steps)):
            process = start(broken)
            if kill < early:
                await_step(process, broken, step, rng.uniform(0, set_up))
            else:
                await_step(process, broken, step, math.inf)
                time.sleep(rng.uniform(0, MAX_DELAY_S))
            if process.poll() is not None:
                sys.exit(f"The run ended before kill {kill + 1}:\n{(broken / 'log').read_text()}")
            process.kill()
            process.wait()
            print(f"Kill {kill + 1}: saved up to step {saved_step(broken)}", flush=True)
        if start(broken).wait():
            sys.exit((broken / "log").read_text())
        (rows, found), (expected_rows, expected) = outcome(broken), outcome(unbroken)
    if rows != expected_rows:
        sys.exit(f"eval.csv differs:\n{rows}\n{expected_rows}")
    if differing := [key for key in found | expected if found.get(key) != expected.get(key)]:
        sys.exit(f"The checkpoints differ in: {', '.join(differing)}")
    print(f"After {KILLS.value} kills, eval.csv, weights and replay equal the unbroken run's.")


if __name__ == "__main__":
    app.run(main)
