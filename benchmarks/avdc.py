"""AVDC's Meta-World benchmark: 11 tasks, three stock cameras, 5 videos each, and 25 starts.

One policy learns all the tasks of a camera. Repeat the command to go on after a stop:
python benchmarks/avdc.py [--cameras=corner] [--json]

Unlike AVDC's, the tasks are v3, with 200 steps and not 500, seen as a 112-pixel square. The robot
practises, and sees the success flag. It gets no depth, no masks and no scripted grasp.
"""

import json
from statistics import fmean

import yaml
from absl import app, flags

from subgoal_sac.api import train
from subgoal_sac.runs.run_files import read_scores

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
JSON = flags.DEFINE_bool("json", False, "Print one JSON object.")


def success_by_task(camera: str) -> dict[str, float]:
    config = {
        "render.camera": camera,
        "demos.episodes": 5,
        "num_train_steps": STEPS.value,
        "eval_frequency": STEPS.value,
        "num_eval_episodes": 25,
        "num_validation_episodes": 5,
        "quick_evaluation": True,
    }
    run = train(",".join(TASKS), config=config, seed=SEED.value, experiment_name=f"avdc/{camera}")
    last = read_scores(run.folder)[-1]
    return {task: float(last[f"success_rate/{task}"]) for task in TASKS}


def main(_: list[str]) -> None:
    cameras = {camera: success_by_task(camera) for camera in CAMERAS.value}
    mean = fmean(rate for rates in cameras.values() for rate in rates.values())
    result = {"success_rate": round(mean, 4), "cameras": cameras}
    print(json.dumps(result) if JSON.value else yaml.safe_dump(result, sort_keys=False))


if __name__ == "__main__":
    app.run(main)
