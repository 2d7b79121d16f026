"""Finds runs on disk and groups their seeds."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from subgoal_sac import run_files
from subgoal_sac.errors import UserError
from subgoal_sac.experiments import grid
from subgoal_sac.records import Array

ALL_TASKS = "all tasks"
STEPS, SECONDS, SUCCESS = range(3)


@dataclass(frozen=True)
class Run:
    folder: Path
    task: str
    seed: int
    encoder: str
    planned_steps: int
    curve: Array  # [evaluations, 3]: STEPS, SECONDS, SUCCESS

    @property
    def steps(self) -> int:
        return int(self.curve[-1, STEPS]) if len(self.curve) else 0

    @property
    def finished(self) -> bool:
        return self.steps >= self.planned_steps


@dataclass(frozen=True)
class Group:
    name: str
    task: str
    runs: list[Run]


def collect(folders: Sequence[Path]) -> tuple[list[Group], list[str]]:
    """The groups, and a line for each run that is missing or unfinished."""
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder.")
    runs, notes = [], []
    for path in _find(folders, run_files.CONFIG):
        try:
            runs.append(_read(path.parent))
        except UserError as error:
            notes.append(f"Left out: {error}")
    notes += [
        f"Unfinished: {_shown(run.folder)}, at step {run.steps:,} of {run.planned_steps:,}"
        for run in runs
        if not run.finished
    ]
    notes += [f"Missing: {_shown(folder)}" for folder in _missing(folders, runs)]
    groups = _group([run for run in runs if run.steps])
    if not groups:
        places = ", ".join(map(str, folders))
        raise UserError("\n".join([f"No run under {places} has an evaluation.", *notes]))
    return groups, notes


def _find(folders: Sequence[Path], name: str) -> list[Path]:
    return sorted({path.resolve() for folder in folders for path in folder.rglob(name)})


def _shown(folder: Path) -> Path:
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder


def _read(folder: Path) -> Run:
    job, encoder = run_files.read_config(folder)
    curve = np.array(run_files.read_curve(folder))
    return Run(folder, job.env_name, job.seed, encoder, job.config.num_train_steps, curve)


def _missing(folders: Sequence[Path], runs: Sequence[Run]) -> list[Path]:
    """Those that a sweep planned, and seeds that other experiments have."""
    planned = {run for path in _find(folders, grid.MANIFEST) for run in grid.expected_runs(path)}
    planned |= {
        run.folder.with_name(name) for name in {r.folder.name for r in runs} for run in runs
    }
    return sorted(folder for folder in planned if not (folder / run_files.CONFIG).exists())


def _group(runs: Sequence[Run]) -> list[Group]:
    """A group's name is its folder, less the task and whatever all the folders share."""
    if not runs:
        return []
    root = Path(os.path.commonpath([run.folder.parent for run in runs]))
    members = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.seed):
        parts = [part for part in run.folder.parent.relative_to(root).parts if part != run.task]
        members["/".join(parts) or root.name, run.task].append(run)
    groups = [
        Group(name, task, [run for run in found if run.finished] or found)
        for (name, task), found in sorted(members.items())
    ]
    tasks = {group.task for group in groups}
    for name in sorted({group.name for group in groups}):
        own = [group for group in groups if group.name == name]
        if len(own) == len(tasks) > 1:
            groups.append(Group(name, ALL_TASKS, [run for group in own for run in group.runs]))
    return groups
