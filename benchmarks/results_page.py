"""A table and curves of success, from a folder of CSVs in docs/results/.

python benchmarks/results_page.py --folder=docs/results/videos --image=videos.png
"""

import csv
import logging
import shutil
import tempfile
from itertools import groupby
from pathlib import Path

import numpy as np
from absl import app, flags

from subgoal_sac.experiments import figures, statistics, tables
from subgoal_sac.experiments.results import ALL_TASKS, SECONDS, STEPS, SUCCESS, Group, Run

FOLDER = flags.DEFINE_string("folder", None, "It holds a CSV for each run.", required=True)
IMAGE = flags.DEFINE_string("image", "", "A PNG file for the curves.")


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_run(path: Path) -> Run:
    """Of a finished run's `eval.csv`, kept as `TASK_SEED.csv`."""
    task, _, seed = path.stem.rpartition("_")
    columns = "sim_steps", "wall_s", "success_rate"
    curve = np.array([[float(row[name]) for name in columns] for row in read_rows(path)])
    return Run(path, task, int(seed), "", int(curve[-1, STEPS]), curve)


def read_groups(folder: Path) -> list[Group]:
    runs = [read_run(path) for path in sorted(folder.glob("*.csv"))]
    groups = [Group(folder.name, task, list(own)) for task, own in groupby(runs, lambda r: r.task)]
    return [*groups, Group(folder.name, ALL_TASKS, runs)] if len(groups) > 1 else groups


def success_by_thousands(run: Run) -> dict[int, float]:
    """An evaluation comes a few steps after it is due."""
    return {int(row[STEPS] // 1000): row[SUCCESS] for row in run.curve}


def success_cells(group: Group, thousands: list[int]) -> list[str]:
    """At each evaluation: the seeds' values, or for all tasks the mean and its interval."""
    values = 100 * np.array([[success_by_thousands(r)[k] for k in thousands] for r in group.runs])
    if group.task != ALL_TASKS:
        return [", ".join(f"{value:.0f}" for value in column) for column in values.T]
    tasks = [run.task for run in group.runs]
    has_spread = min(map(tasks.count, tasks)) > 1  # a lone seed would narrow the interval
    return [
        f"{mean:.1f} ({low:.1f} to {high:.1f})" if has_spread else f"{mean:.1f}"
        for mean, low, high in zip(*statistics.interval(values, tasks, "mean"), strict=True)
    ]


def table_row(group: Group, thousands: list[int]) -> list[str]:
    if group.task == ALL_TASKS:
        return ["Mean", "", *success_cells(group, thousands), "", "", ""]
    ends = [read_rows(run.folder)[-1] for run in group.runs]
    return [
        group.task,
        ", ".join(str(run.seed) for run in group.runs),
        *success_cells(group, thousands),
        ", ".join(end["plan_source"] for end in ends),
        ", ".join(f"{float(end['subgoals_reached'] or 'nan'):.2f}" for end in ends),
        ", ".join(f"{run.curve[-1, SECONDS] / 60:.0f}" for run in group.runs),
    ]


def main(_: list[str]) -> None:
    if not (groups := read_groups(Path(FOLDER.value))):
        raise app.UsageError(f"{FOLDER.value} holds no CSV files.")
    thousands = sorted(set.intersection(*(set(success_by_thousands(r)) for r in groups[-1].runs)))
    steps = [f"% at {k}k" for k in thousands]
    header = ["Task", "Seeds", *steps, "Final plans", "Subgoals reached", "Minutes"]
    print(tables.as_markdown([header, *(table_row(g, thousands) for g in groups)], []), end="")
    if IMAGE.value:
        logging.getLogger("fontTools").setLevel(logging.WARNING)
        with tempfile.TemporaryDirectory() as folder:
            figures.draw_curves(groups, "mean", Path(folder))
            shutil.copy(Path(folder, "success_by_steps.png"), IMAGE.value)


if __name__ == "__main__":
    app.run(main)
