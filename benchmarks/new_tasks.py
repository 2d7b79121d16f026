"""Success on tasks that a run has never seen, from 5 videos each: with `--init_from`, and without.

Repeat the command to go on after a stop: python benchmarks/new_tasks.py --run=DIR [--json]
"""

import json
from pathlib import Path
from statistics import fmean

import yaml
from absl import app, flags

from subgoal_sac.api import train
from subgoal_sac.config import Job
from subgoal_sac.runs.run_files import read_curve
from subgoal_sac.runs.saved_models import read_state

STEPS = 2000
UNSEEN = ["coffee-button", "door-unlock", "drawer-open", "plate-slide", "window-open"]

RUN = flags.DEFINE_string("run", None, "The run to begin from.", required=True)
TASKS = flags.DEFINE_list("tasks", UNSEEN, "A run for each.")
SEED = flags.DEFINE_integer("seed", 0, "Of every run.")
JSON = flags.DEFINE_bool("json", False, "Print one JSON object.")


def success(task: str, source: Job) -> dict[str, float]:
    config = {
        "render.camera": source.config.render.camera,
        "demos.episodes": 5,
        "quick_evaluation": True,
    }

    def run(name: str, steps: int, init_from: str = "") -> Path:
        return train(
            task,
            config=config | {"num_train_steps": steps},
            seed=SEED.value,
            experiment_name=f"new_tasks/{source.experiment_name}/{name}/{task}",
            init_from=init_from,
        ).folder

    run("inherited", 0, RUN.value)
    inherited, alone = (
        read_curve(run("inherited", STEPS, RUN.value)),
        read_curve(run("alone", STEPS)),
    )
    return {"no_steps": inherited[0][2], "init_from": inherited[-1][2], "alone": alone[-1][2]}


def main(_: list[str]) -> None:
    source = read_state(Path(RUN.value), best=False)["job"]
    if seen := set(TASKS.value) & set(source.tasks):
        raise app.UsageError(f"{RUN.value} has learned {', '.join(sorted(seen))}.")
    tasks = {task: success(task, source) for task in TASKS.value}
    means = {key: round(fmean(t[key] for t in tasks.values()), 4) for key in tasks[TASKS.value[0]]}
    result = {**means, "tasks": tasks}
    print(json.dumps(result) if JSON.value else yaml.safe_dump(result, sort_keys=False))


if __name__ == "__main__":
    app.run(main)
