"""Writes the tables of docs/results.md from docs/results.csv.

python benchmarks/results_table.py

A table follows a comment that names its experiments:

<!-- robosuite + square -->       their rows in full
<!-- default: push Lift -->       the same, for some tasks
<!-- default, default.base -->    success rates side by side; `.base` is the teacher's
<!-- Meta-World -->               seed 0 of `default` on those tasks, by success rate
"""

import csv
import re
from pathlib import Path
from statistics import fmean

from subgoal_sac.core.task_sets import expand_sets

DOCS = Path(__file__).parents[1] / "docs"
TABLE = re.compile(r"(<!-- (.+) -->\n)(?:\|.*\n)*")
TUNED_ON = """
assembly basketball bin-picking box-close button-press-topdown button-press-topdown-wall coffee-pull
disassemble door-open drawer-open hand-insert handle-press handle-pull lever-pull peg-unplug-side
pick-place plate-slide plate-slide-back push reach shelf-place soccer stick-push window-close
window-open
"""
Row = dict[str, str]


def with_tables(page: str, rows: list[Row]) -> str:
    return TABLE.sub(lambda found: found[1] + table(found[2], rows), page)


def table(comment: str, rows: list[Row]) -> str:
    names, _, tasks = comment.partition(": ")
    rows = [row for row in rows if not tasks or row["task"] in tasks.split()]
    rows.sort(key=lambda row: (row["task"].lower(), row["seed"]))
    if names == "Meta-World":
        lines = _meta_world(rows)
    elif ", " in names:
        lines = _beside(names.split(", "), rows)
    else:
        lines = _in_full(names.split(" + "), rows)
    header, *body = (f"| {' | '.join(line)} |\n" for line in lines)
    return "".join([header, "|---" * len(lines[0]), "|\n", *body])


def _in_full(experiments: list[str], rows: list[Row]) -> list[list[str]]:
    lines = [["Task", "Seed", "Success", "At the end", "Teacher", "Acted by", "Steps", "Minutes"]]
    for row in (row for row in rows if row["experiment"] in experiments):
        rates = (_percent(row[f"{kind}success_rate"]) for kind in ("", "final_", "base_"))
        cost = f"{int(row['steps']) / 1000:.0f}k", row["minutes"]
        lines.append([row["task"], row["seed"], *rates, row["acted_by"], *cost])
    return lines


def _beside(columns: list[str], rows: list[Row]) -> list[list[str]]:
    """It has the tasks and seeds of the last column."""
    runs = [(row["task"], row["seed"]) for row in rows if row["experiment"] == columns[-1]]
    rows = [row for row in rows if (row["task"], row["seed"]) in runs]
    lines = [["Task", *(f"`{name}`" for name in columns)]]
    for task in dict.fromkeys(task for task, _ in runs):
        own = [row for row in rows if row["task"] == task]
        lines.append([task, *(", ".join(map(_percent, _rates(name, own))) for name in columns)])
    return [*lines, ["Mean", *(_mean(_rates(name, rows)) for name in columns)]]


def _meta_world(rows: list[Row]) -> list[list[str]]:
    tasks, tuned = expand_sets(["mt50"]), TUNED_ON.split()
    rows = [
        r for r in rows if (r["experiment"], r["seed"]) == ("default", "0") and r["task"] in tasks
    ]
    groups = [[row for row in rows if (row["task"] in tuned) == wanted] for wanted in (True, False)]
    lines = [["Success", "Tuned on", "Not tuned on"]]
    for rate in sorted({row["success_rate"] for row in rows}, key=float, reverse=True):
        names = ([row["task"] for row in group if row["success_rate"] == rate] for group in groups)
        lines.append([_percent(rate), *map(", ".join, names)])
    return [*lines, ["Mean", *(_mean(_rates("default", group)) for group in groups)]]


def _rates(column: str, rows: list[Row]) -> list[str]:
    name = column.removesuffix(".base")
    key = "success_rate" if name == column else "base_success_rate"
    return [row[key] for row in rows if row["experiment"] == name]


def _mean(rates: list[str]) -> str:
    return f"**{100 * fmean(map(float, rates)):.1f}**" if rates else ""


def _percent(rate: str) -> str:
    return f"{100 * float(rate):.0f}" if rate else ""


if __name__ == "__main__":
    page, results = DOCS / "results.md", (DOCS / "results.csv").read_text().splitlines()
    page.write_text(with_tables(page.read_text(), list(csv.DictReader(results))))
