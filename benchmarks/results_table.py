"""Writes the tables of docs/results.md from docs/results.csv.

python benchmarks/results_table.py

A table follows a comment that names its experiments. `<!-- default, noise_frames -->` sets their
success rates side by side. `<!-- robosuite + square -->` gives their rows in full, and
`<!-- default: push Lift -->` only those of some tasks.
"""

import csv
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
TABLE = re.compile(r"(<!-- (.+) -->\n)(?:\|.*\n)*")
Row = dict[str, str]


def with_tables(page: str, rows: list[Row]) -> str:
    return TABLE.sub(lambda found: found[1] + table(found[2], rows), page)


def table(comment: str, rows: list[Row]) -> str:
    names, _, tasks = comment.partition(": ")
    rows = [row for row in rows if not tasks or row["task"] in tasks.split()]
    rows.sort(key=lambda row: (row["task"].lower(), row["seed"]))
    beside = names.split(", ")
    lines = _beside(beside, rows) if len(beside) > 1 else _in_full(names.split(" + "), rows)
    lines.insert(1, ["---"] * len(lines[0]))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _in_full(experiments: list[str], rows: list[Row]) -> list[list[str]]:
    lines = [["Task", "Seed", "Success", "At the end", "Base", "Acted by", "Steps", "Minutes"]]
    for row in (row for row in rows if row["experiment"] in experiments):
        rates = (_percent(row[f"{kind}success_rate"]) for kind in ("", "final_", "base_"))
        cost = f"{int(row['steps']) / 1000:.0f}k", row["minutes"]
        lines.append([row["task"], row["seed"], *rates, row["acted_by"], *cost])
    return lines


def _beside(experiments: list[str], rows: list[Row]) -> list[list[str]]:
    """It has the tasks of the last experiment."""
    lines = [["Task", *(f"`{name}`" for name in experiments)]]
    for task in dict.fromkeys(row["task"] for row in rows if row["experiment"] == experiments[-1]):
        own = [row for row in rows if row["task"] == task]
        cells = (
            ", ".join(_percent(row["success_rate"]) for row in own if row["experiment"] == name)
            for name in experiments
        )
        lines.append([task, *cells])
    return lines


def _percent(rate: str) -> str:
    return f"{100 * float(rate):.0f}" if rate else ""


if __name__ == "__main__":
    page, results = DOCS / "results.md", (DOCS / "results.csv").read_text().splitlines()
    page.write_text(with_tables(page.read_text(), list(csv.DictReader(results))))
