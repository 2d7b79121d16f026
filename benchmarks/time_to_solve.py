"""Seconds from empty demo and planner caches to 90% success on generated plans.

python benchmarks/time_to_solve.py [--against=COMMIT] [--json] [-- --device=cuda]

The flags after `--` go to every run. Run it on an idle machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml
from absl import app, flags
from commits import ROOT, checked_out

from subgoal_sac.runs import run_files
from subgoal_sac.runs.evidence import Evidence

SOLVED = 0.9
AS_MAKE_TRAIN = ["--config.stop_when_solved=0.95", "--config.quick_evaluation=true"]

TASKS = flags.DEFINE_list("tasks", ["door-open", "stick-push"], "Each is timed in turn.")
SEED = flags.DEFINE_integer("seed", 0, "Of every run.")
STEPS = flags.DEFINE_integer("steps", 50_000, "After which a run is given up.")
AGAINST = flags.DEFINE_string("against", "", "A commit to time too, with the same flags.")
JSON = flags.DEFINE_bool("json", False, "Print one JSON object.")


def solving_row(run: Path, needed: float) -> dict[str, str] | None:
    rows = run_files.read_scores(run) if (run / run_files.SCORES).exists() else []
    generated = (row for row in rows if row["plan_source"] == "video")
    return next((row for row in generated if float(row["success_rate"]) >= needed), None)


def solve(code: Path, task: str, options: list[str], needed: float = SOLVED) -> dict[str, Any]:
    """The run is ended as soon as it has written such a score."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "checkpoints/runs", task, str(SEED.value))
        arguments = [
            f"--env_name={task}",
            f"--seed={SEED.value}",
            *AS_MAKE_TRAIN,
            f"--config.num_train_steps={STEPS.value}",
            *options,
        ]
        command = [sys.executable, str(code / "train_sac.py"), *arguments]
        variables, began = os.environ | {"PYTHONPATH": str(code)}, time.perf_counter()
        with subprocess.Popen(command, cwd=folder, env=variables, stdout=sys.stderr) as trainer:
            while trainer.poll() is None and not solving_row(run, needed):
                time.sleep(0.2)
            seconds = round(time.perf_counter() - began, 1)
            trainer.terminate()
        if not (row := solving_row(run, needed)):
            return {"solved": False, "seconds": seconds}
        scores = {"sim_steps": int(row["sim_steps"]), "success_rate": float(row["success_rate"])}
        evidence = Evidence.read(run)
        return {
            "solved": True,
            "seconds": seconds,
            **scores,
            "phases": evidence and evidence.seconds,
        }


def main(arguments: list[str]) -> None:
    result: dict[str, dict[str, Any]] = {}
    for task in TASKS.value:
        found = result[task] = {"this": solve(ROOT, task, arguments[1:])}
        if AGAINST.value:
            with checked_out(AGAINST.value) as other:
                found[AGAINST.value] = solve(other, task, arguments[1:])
        print(task, found, file=sys.stderr)
    print(json.dumps(result) if JSON.value else yaml.safe_dump(result, sort_keys=False))


if __name__ == "__main__":
    app.run(main)
