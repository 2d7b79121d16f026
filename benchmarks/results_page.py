"""Tables of success, from a folder in docs/results/ that has each run's `eval.csv`.

python benchmarks/results_page.py --folder=docs/results/videos [--seeds=0] [--tasks=MT10]
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from absl import app, flags

from subgoal_sac.experiments import tables
from subgoal_sac.experiments.task_sets import DIFFICULTIES, expand_sets

TUNED = [
    *("basketball", "button-press-topdown", "disassemble", "door-open", "drawer-open"),
    *("lever-pull", "plate-slide", "stick-push", "window-close", "window-open"),
    *("assembly", "box-close", "coffee-push", "stick-pull"),
    *("hammer", "pick-place", "reach", "shelf-place"),
]
WEAK_BASE = 80  # percent

FOLDER = flags.DEFINE_string("folder", None, "Its files are named TASK_SEED.csv.", required=True)
SEEDS = flags.DEFINE_list("seeds", [], "Empty takes all.")
TASKS = flags.DEFINE_list("tasks", [], "Empty takes all.")
EARLY = flags.DEFINE_integer("early", 25, "An earlier score to give, in thousands of steps.")


@dataclass(frozen=True)
class Result:
    task: str
    early: float
    final: float
    base: float
    thousand_steps: float
    minutes: float


COLUMNS: dict[str, Callable[[Result], float]] = {
    "Early, %": lambda result: result.early,
    "Final, %": lambda result: result.final,
    "Base policy, %": lambda result: result.base,
    "Steps, k": lambda result: result.thousand_steps,
    "Minutes": lambda result: result.minutes,
}


def read_result(path: Path) -> Result:
    """A run that stopped as solved keeps its last score."""
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    # An evaluation comes a few steps after it is due.
    early, last = [row for row in rows if int(row["sim_steps"]) // 1000 <= EARLY.value], rows[-1]
    # A quick evaluation leaves the base policy's score out while the two policies are one.
    base = last["base_success_rate"] or (last["success_rate"] if last.get("pose_error") else "nan")
    return Result(
        task=path.stem.rpartition("_")[0],
        early=100 * float(early[-1]["success_rate"] if early else "nan"),
        final=100 * float(last["success_rate"]),
        base=100 * float(base),
        thousand_steps=int(last["sim_steps"]) / 1000,
        minutes=float(last["wall_s"]) / 60,
    )


def task_rows(results: Iterable[Result]) -> list[tables.Row]:
    by_task = defaultdict(list)
    for result in results:
        by_task[result.task].append(result)
    rows = [
        [task, *(", ".join(f"{value(seed):.0f}" for seed in seeds) for value in COLUMNS.values())]
        for task, seeds in by_task.items()
    ]
    return [["Task", *COLUMNS], *rows]


def mean_rows(results: list[Result]) -> list[tables.Row]:
    groups = {name: [r for r in results if r.task in own] for name, own in DIFFICULTIES.items()}
    groups |= {
        "tuned on": [r for r in results if r.task in TUNED],
        "not tuned on": [r for r in results if r.task not in TUNED],
        f"base policy under {WEAK_BASE}%": [r for r in results if r.base < WEAK_BASE],
        "all": results,
    }
    rows = [
        [name, str(len(group)), *(f"{fmean(map(value, group)):.1f}" for value in COLUMNS.values())]
        for name, group in groups.items()
        if group
    ]
    return [["Group", "Runs", *COLUMNS], *rows]


def main(_: list[str]) -> None:
    paths = [
        path
        for task in expand_sets(TASKS.value) or ["*"]
        for seed in SEEDS.value or ["*"]
        for path in Path(FOLDER.value).glob(f"{task}_{seed}.csv")
    ]
    if not (results := [read_result(path) for path in sorted(paths)]):
        raise app.UsageError(f"{FOLDER.value} holds no such CSV files.")
    for rows in task_rows(results), mean_rows(results):
        print(tables.as_markdown(rows, []))


if __name__ == "__main__":
    app.run(main)
