"""Tables of results as Markdown and CSV. Names stay text in each."""

import csv
import io
import re
from collections.abc import Sequence

import numpy as np

from subgoal_sac.reports import statistics
from subgoal_sac.reports.comparisons import Improvement
from subgoal_sac.reports.results import SECONDS, STEPS, SUCCESS, Group

Row = list[str]


def final_rows(groups: Sequence[Group], statistic: str) -> list[Row]:
    """A header, then each group's success rate in its last evaluation."""
    header = ["name", "task", "runs", "steps", f"success_{statistic}", "low", "high"]
    rows = [[*header, "by_seed", "minutes", "encoder", "acted_by", "teacher"]]
    for group in groups:
        runs = group.runs
        by_task = [statistics.final_rows(seeds) for seeds in group.by_task.values()]
        estimate = statistics.aggregate([ends[:, SUCCESS] for ends in by_task], statistic)
        ends = np.concatenate(by_task)
        # Where runs ended themselves, the row has the most steps that any of its scores took.
        early = any(run.solved for run in runs)
        steps = int(ends[:, STEPS].max()) if early else min(run.steps for run in runs)
        seeds = [
            f"{run.seed}: {end[SUCCESS]:.2f}" + f" at {end[STEPS]:.0f}" * early
            for run, end in zip(runs, ends, strict=True)
        ]
        rows.append(
            [
                *(group.name, group.task, str(len(runs)), str(steps), *_numbers(estimate)),
                ", ".join(seeds) if len(by_task) == 1 else "",
                f"{ends[:, SECONDS].mean() / 60:.1f}",
                ", ".join(sorted({run.encoder for run in runs})),
                group.acted_by,
                "" if group.teachers_rate is None else f"{group.teachers_rate:.3f}",
            ]
        )
    return rows


def improvement_rows(improvements: Sequence[Improvement]) -> list[Row]:
    rows = [[ours.name, theirs.name, *_numbers(value)] for ours, theirs, value in improvements]
    return [["name", "over", "probability", "low", "high"], *rows]


def as_markdown(rows: Sequence[Row], notes: Sequence[str]) -> str:
    def text(cell: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$~&#])", r"\\\1", " ".join(cell.splitlines()))

    lines = [f"| {' | '.join(map(text, row))} |" for row in rows]
    lines.insert(1, "|" + "---|" * len(rows[0]))
    return "\n".join([*lines, "", *(f"- {text(note)}" for note in notes)]).rstrip() + "\n"


def as_csv(rows: Sequence[Row]) -> str:
    def text(cell: str) -> str:  # a spreadsheet would run these as formulas
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([map(text, row) for row in rows])
    return table.getvalue()


def _numbers(estimate: statistics.Estimate) -> Row:
    return [f"{value:.3f}" if np.isfinite(value) else "" for value in estimate]
