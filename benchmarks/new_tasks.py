"""Success on tasks that a run has never seen, from 5 videos each: with `--init_from`, and without.

Repeat the command to go on after a stop: python benchmarks/new_tasks.py --run=DIR
"""

from functools import partial
from pathlib import Path
from typing import Any

from absl import app, flags
from closed_loop import ENCODER, add_row, row_of

from subgoal_sac.api import train
from subgoal_sac.config import Job
from subgoal_sac.runs.saved_models import read_state

UNSEEN = ["coffee-button", "door-unlock", "drawer-open", "plate-slide", "window-open"]
# Whether each experiment inherits, and its steps. The second goes on with the run of the first.
EXPERIMENTS = {
    "init_from_no_steps": (True, 0),
    "init_from": (True, 2000),
    "from_nothing": (False, 2000),
}

RUN = flags.DEFINE_string("run", None, "The run to begin from.", required=True)
TASKS = flags.DEFINE_list("tasks", UNSEEN, "A run for each.")
SEED = flags.DEFINE_integer("seed", 0, "Of every run.")
TABLE = flags.DEFINE_string("table", "docs/results.csv", "The table to add to.")


def measure(task: str, source: Job, inherits: bool, steps: int) -> dict[str, Any]:
    config = ENCODER | {
        "render.camera": source.config.render.camera,
        "demos.episodes": 5,
        "num_train_steps": steps,
        "quick_evaluation": True,
        "cores": 1,
    }
    name = f"new_tasks/{source.experiment_name}/{'inherited' if inherits else 'alone'}/{task}"
    init_from = RUN.value if inherits else ""
    run = train(task, config=config, seed=SEED.value, experiment_name=name, init_from=init_from)
    return row_of(run.folder)


def main(_: list[str]) -> None:
    source = read_state(Path(RUN.value), best=False)["job"]
    if seen := set(TASKS.value) & set(source.tasks):
        raise app.UsageError(f"{RUN.value} has learned {', '.join(sorted(seen))}.")
    for task in TASKS.value:
        for name, (inherits, steps) in EXPERIMENTS.items():
            run = partial(measure, task, source, inherits, steps)
            add_row(Path(TABLE.value), name, task, SEED.value, run)


if __name__ == "__main__":
    app.run(main)
