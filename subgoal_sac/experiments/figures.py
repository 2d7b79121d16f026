"""Learning curves: a panel for each task, a line for each name."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from subgoal_sac.experiments.results import SECONDS, STEPS, Group
from subgoal_sac.experiments.statistics import summarise

COLUMNS = 4
AXES = {
    "steps": (STEPS, 1000, "Simulator steps (thousands)"),
    "time": (SECONDS, 60, "Wall time (minutes)"),
}


def draw_curves(groups: Sequence[Group], statistic: str, folder: Path) -> None:
    # Names are text, never formulas; and journals refuse Type 3 fonts.
    with matplotlib.rc_context({"text.parse_math": False, "pdf.fonttype": 42}):
        for name, (axis, unit, label) in AXES.items():
            figure = _draw(groups, statistic, axis, unit, label)
            for suffix in ("png", "pdf"):
                figure.savefig(folder / f"success_by_{name}.{suffix}", dpi=150, bbox_inches="tight")


def _draw(groups: Sequence[Group], statistic: str, axis: int, unit: int, label: str) -> Figure:
    tasks = list(dict.fromkeys(group.task for group in groups))
    names = sorted({group.name for group in groups})
    columns, rows = min(len(tasks), COLUMNS), -(-len(tasks) // COLUMNS)
    figure = Figure(figsize=(0.6 + 3.2 * columns, 0.7 + 2.6 * rows), layout="constrained")
    panels = {task: figure.add_subplot(rows, columns, i + 1) for i, task in enumerate(tasks)}
    lines = {}
    for group in groups:
        panel, colour = panels[group.task], f"C{names.index(group.name)}"
        curve = summarise(group, axis, statistic)
        positions = curve.positions / unit
        for run in group.runs:
            panel.plot(run.curve[:, axis] / unit, run.curve[:, -1], ".", color=colour, alpha=0.35)
        (lines[group.name],) = panel.plot(positions, curve.centre, color=colour)
        panel.fill_between(positions, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
    for task, panel in panels.items():
        panel.set(title=task, xlabel=label, xlim=(0, None), ylim=(-0.03, 1.03))
        panel.grid(alpha=0.3)
    figure.supylabel(f"Success ({statistic}, 95% interval)", fontsize="medium")
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=columns)
    return figure
