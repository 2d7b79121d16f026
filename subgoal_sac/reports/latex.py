"""The table of a paper: tasks by methods, with the best in bold. It needs no LaTeX package."""

import re
from collections.abc import Sequence

import numpy as np

from subgoal_sac.reports.methods import DIFFICULTY_ROWS
from subgoal_sac.reports.results import ALL_TASKS, Group, task_order
from subgoal_sac.reports.statistics import aggregate, final_scores
from subgoal_sac.reports.styles import seed_counts, wrapped

HEADER_INCHES = 0.9
_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # these may extend a \\ before
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "\N{EN DASH}": "--",
    }
)


def as_latex(groups: Sequence[Group], statistic: str, notes: Sequence[str]) -> str:
    labels = {group.name: group.label or group.name for group in groups}
    rows = {task: {g.name: g for g in groups if g.task == task} for task in task_order(groups)}
    means = [row for row in (*DIFFICULTY_ROWS, ALL_TASKS) if row in rows]
    seeds = [seed_counts([group for group in groups if group.name == name]) for name in labels]
    everything = (Group(x, "", [r for g in groups if g.name == x for r in g.runs]) for x in labels)
    acted = [each.acted_by.replace("sac", "SAC").replace("base", "teacher") for each in everything]
    blocks = [
        [["Task", *map(_header, labels.values())], ["Seeds", *map(_text, seeds)]]
        + [["Acted by", *map(_text, acted)]] * any(acted),
        [[_text(t), *_cells(rows[t], list(labels), statistic)] for t in rows if t not in means],
        [[_counted(rows[t]), *_cells(rows[t], list(labels), statistic)] for t in means],
    ]
    about = (
        f"Percent of episodes with success at any step, in the last evaluation ({statistic}), "
        "with its 95% interval, and its teacher's in parentheses. Dagger: unfinished."
    )
    lines = [f"% {' '.join(note.split())}" for note in (about, *notes)]
    lines += [rf"\begin{{tabular}}{{l{'c' * len(labels)}}}", r"\hline"]
    for block in filter(None, blocks):
        lines += [*(" & ".join(cells) + r" \\" for cells in block), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _cells(row: dict[str, Group], names: Sequence[str], statistic: str) -> list[str]:
    estimates = {
        name: 100 * np.array(aggregate(list(final_scores(group).values()), statistic))
        for name, group in row.items()
    }
    centres = {name: f"{estimate[0]:.1f}" for name, estimate in estimates.items()}
    best = max(centres.values(), key=float) if len(row) > 1 else None  # ties as they are printed
    cells = dict.fromkeys(names, "--")
    for name, (_, low, high) in estimates.items():
        cells[name] = rf"\textbf{{{best}}}" if centres[name] == best else centres[name]
        if not all(run.finished for run in row[name].runs):
            cells[name] += r"$^\dagger$"
        if np.isfinite(low):
            cells[name] += rf" {{\scriptsize[{low:.0f}, {high:.0f}]}}"
        if row[name].acted_by != "base" and (teacher := row[name].teachers_rate) is not None:
            cells[name] += rf" {{\scriptsize({100 * teacher:.0f})}}"
    return list(cells.values())


def _counted(row: dict[str, Group]) -> str:
    group = next(iter(row.values()))
    return f"{group.task.capitalize()} ({len(group.by_task)})"


def _header(label: str) -> str:
    lines = [_text(line) for line in wrapped(label, HEADER_INCHES).splitlines()]
    stacked = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{stacked}\end{{tabular}}" if lines[1:] else stacked


def _text(text: str) -> str:
    unjoined = re.sub("-(?=-)", "-\0", " ".join(text.split()))  # TeX would make a dash of --
    return unjoined.translate(_ESCAPES).replace("\0", "{}")
