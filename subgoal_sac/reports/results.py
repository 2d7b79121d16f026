"""Runs as a report sees them, and how they are found on disk."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.naming import shortened
from subgoal_sac.runs import grid, run_files
from subgoal_sac.runs.settings import deciding

ALL_TASKS = "all tasks"
STEPS, SECONDS, SUCCESS = range(3)


@dataclass(frozen=True)
class ReportedRun:
    folder: Path
    task: str
    seed: int
    encoder: str
    planned_steps: int
    curve: Array  # [evaluations, 3]: STEPS, SECONDS, SUCCESS
    home: Path = Path()  # the folder that it was started in, as its config has it
    experiment_name: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)  # those that decide its results
    solved: bool = False  # it ended itself, so its last score stands for all its planned steps
    acted_by: str = ""  # in its last evaluation, if the run recorded that
    teachers_rate: float | None = None  # and the teacher's success there

    @property
    def steps(self) -> int:
        return int(self.curve[-1, STEPS]) if len(self.curve) else 0

    @property
    def finished(self) -> bool:
        return self.solved or self.steps >= self.planned_steps

    @property
    def length(self) -> int:
        """The steps that it answers for. A last evaluation comes a few steps after it is due."""
        return self.planned_steps if self.finished else self.steps


@dataclass(frozen=True)
class Group:
    """The seeds of one method on one task, or on several."""

    name: str
    task: str
    runs: list[ReportedRun]
    label: str = ""  # for a paper, where that differs from the name
    position: int = 0  # of its task, among the panels or the rows

    @property
    def by_task(self) -> dict[str, list[ReportedRun]]:
        tasks = defaultdict(list)
        for run in self.runs:
            tasks[run.task].append(run)
        return dict(tasks)

    @property
    def teachers_rate(self) -> float | None:
        """The mean over its tasks, if each run has one."""
        rates = [[run.teachers_rate for run in runs] for runs in self.by_task.values()]
        mean = float(np.mean([np.array(each, float).mean() for each in rates]))
        return mean if np.isfinite(mean) else None

    @property
    def acted_by(self) -> str:
        return ", ".join(sorted({run.acted_by for run in self.runs} - {""}))


def task_order(groups: Sequence[Group]) -> list[str]:
    return list(dict.fromkeys(group.task for group in sorted(groups, key=lambda g: g.position)))


def find_runs(folders: Sequence[Path]) -> tuple[list[ReportedRun], list[str]]:
    """The runs that have an evaluation, and a line for each that is not as it should be."""
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder.")
    found, notes = [], []
    for path in _find(folders, run_files.CONFIG):
        try:
            found.append(_read(path.parent))
        except UserError as error:
            notes.append(f"Left out: {error}")
    kept: defaultdict[tuple[str, int], list[ReportedRun]] = defaultdict(list)
    for run in sorted(found, key=_likeliest_original):
        alike = kept[run.task, run.seed]
        if original := next((other for other in alike if _repeats(run, other)), None):
            notes.append(f"Left out: {shown(run.folder)}, a repeat of {shown(original.folder)}")
        else:
            alike.append(run)
    runs = sorted(chain(*kept.values()), key=lambda run: (run.folder.parent, run.seed))
    notes += [
        f"Unfinished: {shown(run.folder)}, at step {run.steps:,} of {run.planned_steps:,}"
        for run in runs
        if not run.finished
    ]
    notes += [f"Missing: {shown(folder)}" for folder in _missing(folders, runs)]
    if not any(run.steps for run in runs):
        places = ", ".join(map(str, folders))
        raise UserError("\n".join([f"No run under {places} has an evaluation.", *notes]))
    return [run for run in runs if run.steps], notes


def shown(folder: Path) -> Path:
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder


def _find(folders: Sequence[Path], name: str) -> list[Path]:
    return sorted({path.resolve() for folder in folders for path in folder.rglob(name)})


def _read(folder: Path) -> ReportedRun:
    job, encoder = run_files.read_config(folder)
    curve = np.array(run_files.read_curve(folder)).reshape(-1, 3)
    last = run_files.last_score(folder) if len(curve) else {}
    return ReportedRun(
        *(folder, job.env_name, job.seed, encoder, job.config.num_train_steps, curve),
        home=job.folder,
        experiment_name=job.experiment_name,
        settings=deciding(job) | {"encoder.name": encoder},
        solved=run_files.ended_solved(folder, job.config),
        acted_by=last.get("acted_by") or "",
        teachers_rate=float(rate) if (rate := last.get("base_success_rate")) else None,
    )


def _likeliest_original(run: ReportedRun) -> tuple[bool, bool, int]:
    """Sorts first a run that is where it was started, and then the one that got furthest."""
    place = (*map(shortened, Path(run.experiment_name).parts), str(run.seed))
    return run.folder.name != place[-1], run.folder.parts[-len(place) :] != place, -run.steps


def _repeats(run: ReportedRun, other: ReportedRun) -> bool:
    """Whether two runs of one task and seed lie side by side, or one is a copy of the other."""
    shared = min(len(run.curve), len(other.curve))
    same = shared > 0 and np.array_equal(run.curve[:shared], other.curve[:shared])
    return run.folder.parent == other.folder.parent or (same and run.home == other.home)


def _missing(folders: Sequence[Path], runs: Sequence[ReportedRun]) -> list[Path]:
    """Those that a sweep planned, and seeds that other experiments have."""
    planned = {run for path in _find(folders, grid.MANIFEST) for run in grid.expected_runs(path)}
    seeds = {str(run.seed) for run in runs}
    planned |= {run.folder.with_name(seed) for seed in seeds for run in runs}
    planned -= {run.folder.with_name(str(run.seed)) for run in runs}  # a folder may be renamed
    return sorted(folder for folder in planned if not (folder / run_files.CONFIG).exists())
