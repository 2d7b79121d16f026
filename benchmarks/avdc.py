"""AVDC's Meta-World benchmark: 11 tasks, three stock cameras, 5 videos each, and 25 starts.

One policy learns all the tasks of a camera. Repeat the command to go on after a stop:
python benchmarks/avdc.py [--cameras=corner]

Unlike AVDC's, the tasks are v3, with 200 steps and not 500, seen as a 112-pixel square. The robot
practises, and sees the success flag. It gets no depth, no masks and no scripted grasp.
"""

from functools import cache, partial
from pathlib import Path
from typing import Any

from absl import app, flags
from closed_loop import ENCODER, add_row, row_of

from subgoal_sac.api import train
from subgoal_sac.runs.run_files import read_scores

STARTS = 25
TASKS = [
    "door-open",
    "door-close",
    "basketball",
    "shelf-place",
    "button-press",
    "button-press-topdown",
    "faucet-close",
    "faucet-open",
    "handle-press",
    "hammer",
    "assembly",
]

CAMERAS = flags.DEFINE_list("cameras", ["corner", "corner2", "corner3"], "A run for each.")
STEPS = flags.DEFINE_integer("steps", 120_000, "For each camera, over all tasks.", 1)
SEED = flags.DEFINE_integer("seed", 0, "Of every run.")
TABLE = flags.DEFINE_string("table", "docs/results.csv", "The table to add to.")


@cache
def trained(camera: str) -> Path:
    config = ENCODER | {
        "render.camera": camera,
        "demos.episodes": 5,
        "num_train_steps": STEPS.value,
        "eval_frequency": STEPS.value,
        "num_eval_episodes": STARTS,
        "num_validation_episodes": 5,
        "quick_evaluation": True,
        "cores": 1,
    }
    name = f"avdc/{camera}"
    return train(",".join(TASKS), config=config, seed=SEED.value, experiment_name=name).folder


def measure(camera: str, task: str) -> dict[str, Any]:
    """Steps and minutes are those of all tasks together."""
    rate = read_scores(trained(camera))[-1][f"success_rate/{task}"]
    return row_of(trained(camera), {"episodes": STARTS, "success_rate": rate})


def main(_: list[str]) -> None:
    for camera in CAMERAS.value:
        for task in TASKS:
            run = partial(measure, camera, task)
            add_row(Path(TABLE.value), f"avdc_{camera}", task, SEED.value, run)


if __name__ == "__main__":
    app.run(main)
