"""The table of final results as Markdown, CSV and LaTeX. Names stay text in each."""

import csv
import io
import re
from collections.abc import Sequence

import numpy as np

from subgoal_sac.experiments.results import ALL_TASKS, SECONDS, STEPS, SUCCESS, Group
from subgoal_sac.experiments.statistics import interval

Row = list[str]

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # these may extend the \\ before
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def final_rows(groups: Sequence[Group], statistic: str) -> list[Row]:
    """A header, then each group at the last step that all its runs reached."""
    header = ["name", "task", "runs", "steps", f"success_{statistic}", "low", "high"]
    rows = [[*header, "by_seed", "minutes", "encoder"]]
    for group in groups:
        runs, steps = group.runs, min(run.steps for run in group.runs)
        ends = np.array([[np.interp(steps, r.curve[:, STEPS], c) for c in r.curve.T] for r in runs])
        tasks = [run.task for run in runs]
        centre, *bounds = (f"{x[0]:.3f}" for x in interval(ends[:, [SUCCESS]], tasks, statistic))
        seeds = [f"{run.seed}: {end[SUCCESS]:.2f}" for run, end in zip(runs, ends, strict=True)]
        rows.append(
            [
                *(group.name, group.task, str(len(runs)), str(steps), centre),
                *(bounds if len(runs) > len(set(tasks)) else ["", ""]),  # one seed has no spread
                "" if group.task == ALL_TASKS else ", ".join(seeds),
                f"{ends[:, SECONDS].mean() / 60:.1f}",
                ", ".join(sorted({run.encoder for run in runs})),
            ]
        )
    return rows


def as_markdown(rows: Sequence[Row], notes: Sequence[str]) -> str:
    def text(cell: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$~&#])", r"\\\1", _one_line(cell))

    lines = [f"| {' | '.join(map(text, row))} |" for row in rows]
    lines.insert(1, "|" + "---|" * len(rows[0]))
    return "\n".join([*lines, "", *(f"- {text(note)}" for note in notes)]).rstrip() + "\n"


def as_csv(rows: Sequence[Row]) -> str:
    def text(cell: str) -> str:  # a spreadsheet would run these as formulas
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([map(text, row) for row in rows])
    return table.getvalue()


def as_latex(rows: Sequence[Row]) -> str:
    escapes = str.maketrans(_LATEX)
    header, *body = (" & ".join(_one_line(c).translate(escapes) for c in r) + r" \\" for r in rows)
    lines = [r"\begin{tabular}{llrrrrrlrl}", r"\hline", header, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _one_line(cell: str) -> str:
    return " ".join(cell.splitlines())
