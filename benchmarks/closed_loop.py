"""Trains and scores the runs of docs/results.md, and adds each score to a table as it comes.

python benchmarks/closed_loop.py [--experiments=default,moved_object] [--tasks=push] [--seed=0]

Scores that the table already has are passed over, so the same command goes on after a stop.
"""

import csv
import platform
import re
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import timm
import torch
from absl import app, flags
from filelock import FileLock

from subgoal_sac import api
from subgoal_sac.config import Config
from subgoal_sac.config.loading import load_config
from subgoal_sac.core import storage
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.task_sets import expand_sets
from subgoal_sac.datasets.recording import cached_recording
from subgoal_sac.envs.adapters.initial_states import read_initial_states
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.runs import run_files

HARD = "basketball,disassemble,lever-pull,stick-push"
SLOW_TO_LEARN = "basketball,disassemble,lever-pull"
MOVABLE = "pick-place,push,basketball,Lift"
WITHOUT_A_TEACHER = "door-open,lever-pull,window-open"
POOR_TEACHER = "handle-pull,peg-unplug-side,soccer,hand-insert,disassemble"
GOOD_TEACHER = "door-open,basketball,pick-place,handle-press,Lift,Stack"
TWICE_THE_TIME = {"episode_length": 400}
LIBERO_DEMOS = {f"libero_spatial/{task}": "libero_spatial_gr00t" for task in (0, 2, 3, 4)} | {
    f"libero_10/{task}": "libero_10_univla" for task in (1, 2, 5)
}
UNSEEN_STATES = slice(25, 50)  # Those demos begin from the official states before these.
OTHER_ROBOTS = {"sawyer_videos": "Sawyer", "ur5e_videos": "UR5e"}
# `auto` would depend on the hub.
ENCODER: dict[str, Any] = {"encoder.name": "timm/resnet18.a1_in1k"}
UNTIL_SOLVED = {"num_train_steps": 25_000, "stop_when_solved": 0.95}
FULL = {"num_train_steps": 50_000, "stop_when_solved": 0}
LONG = FULL | {"num_train_steps": 300_000}
ALONE = FULL | {"num_train_steps": 200_000, "base_policy": "none"}
NOISE = {"planner.source": "closed_loop:noise", "switch.guard": False}


class Experiment(NamedTuple):
    tasks: str
    options: dict[str, Any] | None = None  # of `evaluate`; None takes the run's own evaluation
    run: str = "default"  # a key of RUNS


RUNS: dict[str, dict[str, Any]] = {
    "default": {},
    "five_videos": {"demos.episodes": 5},
    "no_flag": {"use_success_flag": False},
    "no_progress": {"reward.progress": 0},
    "demo_plans": {"threshold_for_vgen": 2},
    "poor_teacher": LONG,
    "poor_teacher_no_progress": LONG | {"reward.progress": 0},
    "poor_teacher_demo_plans": LONG | {"threshold_for_vgen": 2},
    "poor_teacher_no_sac": LONG | {"use_sac": False},
    "good_teacher": FULL,
    "sac_alone": ALONE,
    "sac_alone_no_progress": ALONE | {"reward.progress": 0},
    "robosuite": FULL,
    "square": FULL | {"num_train_steps": 100_000},
    "recorded_poses": FULL | {"demos.use_poses": True},
    "human": FULL,
    "libero": FULL | {"num_eval_episodes": 25},
}

EXPERIMENTS = {
    "default": Experiment("mt50,Lift"),
    "robosuite": Experiment("Stack,PickPlaceCan", run="robosuite"),
    "square": Experiment("NutAssemblySquare", run="square"),
    "moved_object": Experiment(
        MOVABLE, {"disturb": "move_object", "config": TWICE_THE_TIME}, "good_teacher"
    ),
    "moved_object_no_replanning": Experiment(
        MOVABLE,
        {"disturb": "move_object", "config": TWICE_THE_TIME | {"tracker.replan": False}},
        "good_teacher",
    ),
    "bumped_camera": Experiment(MOVABLE, {"disturb": "bump_camera"}, "good_teacher"),
    "expert_frames": Experiment(HARD, {"plans": "expert"}),
    "noise_frames": Experiment(HARD, {"config": NOISE}),
    "five_videos": Experiment("basketball,shelf-place", run="five_videos"),
    "five_videos_expert_frames": Experiment(
        "basketball,shelf-place", {"plans": "expert"}, "five_videos"
    ),
    "no_flag": Experiment(HARD, run="no_flag"),
    "no_progress": Experiment(SLOW_TO_LEARN, run="no_progress"),
    "no_replanning": Experiment(SLOW_TO_LEARN, {"config": {"tracker.replan": False}}),
    "demo_plans": Experiment(SLOW_TO_LEARN, run="demo_plans"),
    "untrained_encoder": Experiment(SLOW_TO_LEARN, run="untrained_encoder"),
    **{name: Experiment(POOR_TEACHER, run=name) for name in RUNS if "poor_teacher" in name},
    "follower_on_demo_plans": Experiment(
        POOR_TEACHER, {"plans": "demo", "config": {"use_sac": False}}, "poor_teacher"
    ),
    "good_teacher": Experiment(GOOD_TEACHER, run="good_teacher"),
    **{name: Experiment(WITHOUT_A_TEACHER, run=name) for name in RUNS if "sac_alone" in name},
    "recorded_poses": Experiment("Stack,PickPlaceCan,NutAssemblySquare", run="recorded_poses"),
    "libero": Experiment(",".join(LIBERO_DEMOS), run="libero"),
    "human": Experiment("Lift", run="human"),
    **{name: Experiment("Lift", run=name) for name in OTHER_ROBOTS},
}


def noise(frame: Array, text: str) -> Array:
    return np.random.default_rng(0).integers(0, 256, (8, *frame.shape), dtype=np.uint8)


def demos_with_poses(task: str) -> Path:
    """The expert's demos in robomimic's layout, with the hand's readings and no actions."""
    config, path = Config(), Path(f"datasets/{task}_poses.hdf5")
    with EnvPool(config.env_settings(task), 1, 1) as pool:
        store = cached_recording(pool, config.demos.episodes, path.parent)
        readings = len(pool.first_proprio(0))
    if not path.exists():
        with h5py.File(path, "w") as file:
            for index in range(store.episodes):
                with np.load(store.path(index)) as demo:
                    file[f"data/demo_{index}/obs/agentview_image"] = demo["frames"]
                    file[f"data/demo_{index}/obs/hand"] = demo["low_dim"][:, :readings]
    return path


def demos_by(robot: str, task: str) -> Path:
    config = load_config(None, {"env.robot": robot})
    with EnvPool(config.env_settings(task), 1, 1) as pool:
        return cached_recording(pool, config.demos.episodes, Path("datasets")).folder


def untrained_resnet(seed: int) -> Path:
    """Random weights in R3M's layout, so that they give the same two maps as the real ones."""
    path = Path(f"datasets/untrained_resnet18_{seed}.pt").resolve()
    if not path.exists():
        torch.manual_seed(seed)
        weights = timm.create_model("resnet18", num_classes=0, zero_init_last=False).state_dict()
        path.parent.mkdir(exist_ok=True)
        torch.save({f"convnet.{key}": value for key, value in weights.items()}, path)
    return path


def unseen_states(task: str, python: str) -> Path:
    """A file of LIBERO's official initial states from which no demo begins."""
    program = (
        "import sys; from subgoal_sac.envs.adapters.libero import task_file; "
        "print(task_file(sys.argv[1], 'init_files', '.pruned_init'))"
    )
    root, path = Path(api.__file__).parents[1], Path(f"datasets/{task}_states.npy").resolve()
    found = subprocess.check_output([python, "-c", program, task], cwd=root, input="n", text=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, read_initial_states(found.splitlines()[-1])[UNSEEN_STATES])
    return path


def measure(experiment: Experiment, task: str, given: flags.FlagValues) -> dict[str, Any]:
    config: dict[str, Any] = ENCODER | UNTIL_SOLVED | RUNS.get(experiment.run, {})
    steps = given.steps or config["num_train_steps"]
    config |= {"num_train_steps": steps, "eval_frequency": steps, "cores": 1}
    name, demos = f"closed_loop_{experiment.run}/{task}", None
    if experiment.run == "recorded_poses":
        demos = demos_with_poses(task)
    elif experiment.run in OTHER_ROBOTS:
        demos = demos_by(OTHER_ROBOTS[experiment.run], task)
    elif experiment.run == "untrained_encoder":
        config["encoder.name"] = str(untrained_resnet(given.seed))
    elif experiment.run == "human":
        demos = Path(given.data, "robosuite_lift_v140.hdf5")
    elif task in LIBERO_DEMOS:
        demos, python = Path(given.data, LIBERO_DEMOS[task]), str(Path(given.python).absolute())
        config |= {"env.python": python, "env.initial_states": str(unseen_states(task, python))}
    folder = api.train(
        task, demos=demos, config=config, seed=given.seed, experiment_name=name
    ).folder
    if not experiment.options:
        return row_of(folder)
    options = experiment.options | {"config": experiment.options.get("config", {}) | {"cores": 1}}
    score = api.evaluate(folder, episodes=given.episodes, stop_at_success=True, **options)
    return row_of(folder, score)


def row_of(folder: Path, score: dict[str, Any] | None = None) -> dict[str, Any]:
    """Without a `score`, it takes the run's last evaluation."""
    last = run_files.read_scores(folder)[-1]
    score = score or last
    rates = ("success_rate", "final_success_rate", "base_success_rate", "replans")
    return {
        "steps": last["sim_steps"],
        "episodes": score["episodes"],
        **{rate: score.get(rate) for rate in rates},
        "acted_by": last["acted_by"],
        "minutes": round(float(last["wall_s"]) / 60, 1),
        "encoder": run_files.read_config(folder)[1].removeprefix(f"{Path.cwd()}/datasets/"),
        "cpu": processor(),
    }


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def read_table(path: Path) -> list[dict[str, Any]]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def add_row(
    table: Path, experiment: str, task: str, seed: int, run: Callable[[], dict[str, Any]]
) -> None:
    key = {"experiment": experiment, "task": task, "seed": str(seed)}
    if not any(key.items() <= row.items() for row in read_table(table)):
        row = key | run()
        with FileLock(table.with_suffix(".lock")):  # one process may run on each core
            storage.write_csv(table, [*read_table(table), row])


def measure_tasks(
    experiment: str, tasks: list[str], steps: int, run: Callable[[str, int, int], dict[str, Any]]
) -> None:
    """The command line of a script with a row for each task. `run` takes it, a seed and steps."""
    chosen = flags.DEFINE_list("tasks", tasks, "Which to learn.")
    seed = flags.DEFINE_integer("seed", 0, "Of the runs.")
    length = flags.DEFINE_integer("steps", steps, "Of each run.")
    table = flags.DEFINE_string("table", "docs/results.csv", "The table to add to.")

    def add_rows(_: list[str]) -> None:
        for task in chosen.value:
            row = partial(run, task, seed.value, length.value)
            add_row(Path(table.value), experiment, task, seed.value, row)

    app.run(add_rows)


def main(_: list[str]) -> None:
    given, table = flags.FLAGS, Path(flags.FLAGS.table)
    for name, experiment in {name: EXPERIMENTS[name] for name in given.experiments}.items():
        for task in expand_sets(given.tasks or experiment.tasks.split(",")):
            add_row(table, name, task, given.seed, partial(measure, experiment, task, given))


if __name__ == "__main__":
    flags.DEFINE_list("experiments", list(EXPERIMENTS), "Which to measure.")
    flags.DEFINE_list("tasks", [], "Empty takes each experiment's own.")
    flags.DEFINE_string("data", ".", "The folder of other people's demos.")
    flags.DEFINE_string("python", ".venv-libero/bin/python", "That of LIBERO's venv.")
    flags.DEFINE_integer("seed", 0, "Of the runs.")
    flags.DEFINE_integer("steps", 0, "Of each run, for a trial. 0 takes each experiment's own.")
    flags.DEFINE_integer("episodes", 50, "Of each evaluation after training.")
    flags.DEFINE_string("table", "docs/results.csv", "The table to add to.")
    app.run(main)
