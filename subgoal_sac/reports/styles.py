"""How figures look: a paper's fonts, a line style for each method, and a legend that fits."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from subgoal_sac.core import storage
from subgoal_sac.reports.results import Group

PAGE_WIDTH = 6.75  # inches, across both of ICML's columns
SUFFIXES = ("png", "pdf")
CHARACTERS_PER_INCH = 16
# Okabe and Ito's colours, less the yellow, which is faint on white. The three lengths share no
# factor, so 140 methods all differ, in grey print too.
COLOURS = [matplotlib.color_sequences["okabe_ito"][index] for index in (5, 6, 3, 1, 7, 2, 0)]
DASHES = ["-", "--", "-.", (0, (1, 1))]
MARKERS = "os^Dv"
PAPER: dict[Any, Any] = {
    "text.parse_math": False,  # names are text, never formulas
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "font.size": 7,
    "axes.titlesize": 7,
    "figure.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 0.8,
    "figure.constrained_layout.use": True,
}

Style = dict[str, Any]


def method_styles(groups: Sequence[Group]) -> dict[str, Style]:
    names = dict.fromkeys(group.name for group in groups)
    looks = zip(cycle(COLOURS), cycle(DASHES), cycle(MARKERS))
    return {
        name: {"color": colour, "linestyle": dashes, "marker": marker}
        for name, (colour, dashes, marker) in zip(names, looks, strict=False)
    }


def seed_counts(groups: Sequence[Group]) -> str:
    """As "3", or as "2-3" where tasks differ."""
    counts = [len(seeds) for group in groups for seeds in group.by_task.values()]
    return "\N{EN DASH}".join(map(str, sorted({min(counts), max(counts)})))


def legend_entries(groups: Sequence[Group], styles: Mapping[str, Style]) -> list[tuple[str, Style]]:
    entries = []
    for name, group in {group.name: group for group in groups}.items():
        count = seed_counts([other for other in groups if other.name == name])
        seeds = "1 seed" if count == "1" else f"{count} seeds"
        entries.append((f"{group.label or name} ({seeds})", styles[name]))
    return entries


def wrapped(text: str, inches: float) -> str:
    return textwrap.fill(text, max(8, int(inches * CHARACTERS_PER_INCH)))


@contextmanager
def paper_figure(
    stem: Path, width: float, height: float, legend: Sequence[tuple[str, Style]] = ()
) -> Iterator[SubFigure]:
    """A figure that is then saved at exactly `width`, with its legend added above `height`."""
    with matplotlib.rc_context(PAPER):
        figure = Figure(figsize=(width, height))
        yield figure.subfigures(squeeze=False)[0, 0]  # its labels centre on it, below the legend
        if legend:
            figure.set_figheight(height + _add_legend(figure, legend))
        for suffix in SUFFIXES:
            with storage.replacing(stem.with_suffix(f".{suffix}")) as file:
                figure.savefig(file, format=suffix, dpi=200)


def _add_legend(figure: Figure, entries: Sequence[tuple[str, Style]]) -> float:
    """In as many columns as fit. Returns its height in inches."""
    handles = [Line2D([], [], **style) for _, style in entries]
    labels = [wrapped(label, figure.get_figwidth() - 0.6) for label, _ in entries]
    columns = min(len(entries), 6)
    while True:
        legend = figure.legend(handles, labels, loc="outside upper center", ncols=columns)
        box = legend.get_window_extent()
        if box.width < 0.98 * figure.bbox.width or columns == 1:
            return box.height / figure.dpi
        legend.remove()
        columns -= 1
