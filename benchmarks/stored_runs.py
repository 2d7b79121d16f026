"""Trains a run with an earlier commit, and then scores and resumes it with this code.

python benchmarks/stored_runs.py --against=COMMIT -- --env_name=basketball

The flags after `--` go to the run. Both scores are of the same starts.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from absl import app, flags
from commits import ROOT, checked_out

from subgoal_sac.runs import run_files

AGAINST = flags.DEFINE_string("against", None, "The earlier commit.", required=True)
STEPS = flags.DEFINE_integer("steps", 12_000, "Of the stored run.")
MORE = flags.DEFINE_integer("more", 4000, "Steps after the resume.")


def command(code: Path, folder: str, *arguments: str) -> str:
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(code), *sys.path])}
    program = [sys.executable, "-m", "subgoal_sac", *arguments]
    return subprocess.check_output(program, cwd=folder, env=variables, text=True)


def contents(run: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def main(arguments: list[str]) -> None:
    train = "train", "--experiment_name=run", *arguments[1:]
    with tempfile.TemporaryDirectory() as folder, checked_out(AGAINST.value) as earlier:
        run = Path(folder, "checkpoints/runs/run/0")
        command(earlier, folder, *train, f"--config.num_train_steps={STEPS.value}")
        stored = contents(run)
        score = command(ROOT, folder, "evaluate", f"--run={run}", "--stop_at_success", "--json")
        result = {
            "stored": float(run_files.read_scores(run)[-1]["success_rate"]),
            "opened": json.loads(score)["success_rate"],
            "files_unchanged": contents(run) == stored,
        }
        steps = f"--config.num_train_steps={STEPS.value + MORE.value}"
        command(ROOT, folder, *train, steps, "--resume")
        result["resumed"] = float(run_files.read_scores(run)[-1]["success_rate"])
    print(json.dumps(result))


if __name__ == "__main__":
    app.run(main)
