"""A paper's figures: learning curves, performance profiles and probabilities of improvement."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from subgoal_sac.core.arrays import Array
from subgoal_sac.reports import styles
from subgoal_sac.reports.comparisons import Improvement
from subgoal_sac.reports.references import Reference
from subgoal_sac.reports.results import SECONDS, STEPS, SUCCESS, Group, task_order
from subgoal_sac.reports.statistics import THRESHOLDS, Estimate, summarise
from subgoal_sac.reports.styles import PAGE_WIDTH, Style, paper_figure, wrapped

AXES = {
    "steps": (STEPS, 1000, "Simulator steps (thousands)"),
    "time": (SECONDS, 60, "Wall time (minutes)"),
}
PROFILES, IMPROVEMENT = "performance_profiles", "probability_of_improvement"
MAX_METHODS_WITH_DOTS = 3


def draw_curves(
    groups: Sequence[Group],
    statistic: str,
    folder: Path,
    width: float = PAGE_WIDTH,
    references: Sequence[Reference] = (),
) -> None:
    """A panel for each task, and a line for each method."""
    tasks = task_order(groups)
    looks, marks = styles.method_styles(groups), _reference_styles(references)
    legend = [*styles.legend_entries(groups, looks), *marks.items()]
    narrowest = 1.5 if len(tasks) <= 20 else 0.9  # so that 50 tasks fit on a page
    rows = -(-len(tasks) // max(1, int(width / narrowest)))
    columns = -(-len(tasks) // rows)
    height = 0.4 + rows * min(0.25 + 0.7 * width / columns, 2.6)
    for name, (axis, unit, label) in AXES.items():
        with paper_figure(folder / f"success_by_{name}", width, height, legend) as figure:
            panels = {t: figure.add_subplot(rows, columns, i + 1) for i, t in enumerate(tasks)}
            banded = False
            for group in groups:
                panel, style = panels[group.task], looks[group.name]
                curve = summarise(group, axis, statistic)
                banded |= _line(panel, curve.positions / unit, curve.estimate, 100, style)
                few = len(looks) <= MAX_METHODS_WITH_DOTS and len(group.by_task) == 1
                if few or not len(curve.positions):
                    points = np.concatenate([run.curve for run in group.runs])
                    dots = {"color": style["color"], "s": 4, "alpha": 0.35, "linewidths": 0}
                    panel.scatter(points[:, axis] / unit, 100 * points[:, SUCCESS], **dots)
            for index, (task, panel) in enumerate(panels.items()):
                for line in references:
                    if line.task in ("", task):
                        panel.axhline(100 * line.success, **marks[line.label])
                title = wrapped(task, (width - 0.5) / columns)
                panel.set(title=title, xlim=(0, None), ylim=(-4, 104), yticks=(0, 50, 100))
                panel.tick_params(labelleft=index % columns == 0)
            figure.supxlabel(label)
            centre = "IQM success" if statistic == "iqm" else "Success"
            figure.supylabel(f"{centre} (%{', 95% CI' * banded})")


def draw_profiles(
    profiles: Sequence[tuple[Group, Estimate]],
    looks: Mapping[str, Style],
    folder: Path,
    width: float,
) -> None:
    legend = styles.legend_entries([group for group, _ in profiles], looks)
    with paper_figure(folder / PROFILES, width, min(0.65 * width, 2.8), legend) as figure:
        panel = figure.add_subplot()
        for group, profile in profiles:
            _line(panel, 100 * THRESHOLDS, profile, 1, looks[group.name], steps=True)
        panel.set(xlabel="Success rate τ (%)", ylabel="Fraction of runs above τ")
        panel.set(xlim=(0, 100), ylim=(-0.04, 1.04))


def draw_improvements(
    improvements: Sequence[Improvement], looks: Mapping[str, Style], folder: Path, width: float
) -> None:
    labels = [wrapped(theirs.label, 0.45 * width) for _, theirs, _ in improvements]
    title = wrapped(f"P({improvements[0].ours.label} is better)", 0.55 * width)
    row = 0.08 + 0.12 * max(label.count("\n") + 1 for label in labels)
    height = 0.6 + 0.12 * title.count("\n") + row * len(labels)
    with paper_figure(folder / IMPROVEMENT, width, height) as figure:
        panel = figure.add_subplot()
        for index, (_, theirs, (centre, low, high)) in enumerate(improvements):
            style = looks[theirs.name]
            panel.hlines(index, low, high, color=style["color"], linewidth=4, alpha=0.4)
            panel.plot(centre, index, markersize=4, **style)
        panel.axvline(0.5, color="0.4", linewidth=0.8, linestyle=":")
        panel.set_yticks(range(len(labels)), labels)
        panel.set(xlim=(-0.02, 1.02), ylim=(len(labels) - 0.5, -0.5), xlabel=title)


def _line(
    panel: Axes, x: Array, estimate: Estimate, scale: int, style: Style, steps: bool = False
) -> bool:
    """Draws an estimate, and says whether it has a band."""
    centre, low, high = (scale * part for part in estimate)
    marked = 0.2 if len(x) > 1 else None  # a share of the panel; it would pass over a lone point
    panel.plot(x, centre, markevery=marked, drawstyle="steps-post" if steps else None, **style)
    band: Style = {"color": style["color"], "alpha": 0.15, "linewidth": 4 * (len(x) == 1)}
    if banded := bool(np.isfinite(low).any()):
        panel.fill_between(x, low, high, step="post" if steps else None, **band)
    return banded


def _reference_styles(references: Sequence[Reference]) -> dict[str, Style]:
    labels = dict.fromkeys(line.label for line in references)
    dashes = itertools.cycle([(0, (6, 2)), ":", "-", "-."])
    return {
        label: {"color": "0.45", "linewidth": 0.8, "linestyle": next(dashes)} for label in labels
    }
