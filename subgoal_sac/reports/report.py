"""Writes a report's tables and figures."""

from collections.abc import Sequence
from pathlib import Path

from subgoal_sac.core import storage
from subgoal_sac.reports import comparisons, figures, latex, styles, tables
from subgoal_sac.reports.methods import DIFFICULTY_ROWS
from subgoal_sac.reports.references import parse_reference
from subgoal_sac.reports.results import Group


def write_report(
    groups: Sequence[Group],
    notes: Sequence[str],
    out: Path,
    statistic: str,
    width: float,
    references: Sequence[str],
) -> list[tables.Row]:
    """Returns the table of final results."""
    plotted = [group for group in groups if group.task not in DIFFICULTY_ROWS]
    lines = [parse_reference(text, sorted({g.task for g in plotted})) for text in references]
    rows = tables.final_rows(groups, statistic)
    storage.write_text(out / "table.md", tables.as_markdown(rows, notes))
    storage.write_text(out / "table.csv", tables.as_csv(rows))
    storage.write_text(out / "table.tex", latex.as_latex(groups, statistic, notes))
    figures.draw_curves(plotted, statistic, out, width, lines)
    _write_comparisons(plotted, out, width)
    return rows


def _write_comparisons(groups: Sequence[Group], out: Path, width: float) -> None:
    table = out / f"{figures.IMPROVEMENT}.csv"
    table.unlink(missing_ok=True)  # an earlier report's would pass for this one's
    for stem in (figures.PROFILES, figures.IMPROVEMENT):
        for suffix in styles.SUFFIXES:
            (out / f"{stem}.{suffix}").unlink(missing_ok=True)
    looks = styles.method_styles(groups)
    if profiles := comparisons.profiles(groups):
        figures.draw_profiles(profiles, looks, out, width)
    if improvements := comparisons.improvements(groups):
        figures.draw_improvements(improvements, looks, out, width)
        storage.write_text(table, tables.as_csv(tables.improvement_rows(improvements)))
