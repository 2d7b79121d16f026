"""Prints the table of docs/results.md from docs/results.csv.

python benchmarks/results_table.py
"""

import csv
from pathlib import Path

CSV = Path(__file__).parents[1] / "docs/results.csv"
EXPERIMENTS = {
    "moved_object": "Moved object",
    "moved_object_no_replanning": "Moved, no replanning",
    "expert_frames": "Expert's frames",
    "noise_frames": "Noise frames",
}


def table(path: Path = CSV) -> str:
    rows = list(csv.DictReader(path.read_text().splitlines()))
    rates = {(row["experiment"], row["task"], row["seed"]): row["success_rate"] for row in rows}
    lines = [
        ["Task", "Success", "At the end", "Acted by", "Steps", "Minutes", *EXPERIMENTS.values()]
    ]
    lines.append(["---"] * len(lines[0]))
    for row in sorted(rows, key=lambda row: row["task"].lower()):
        if row["experiment"] == "default":
            others = [rates.get((name, row["task"], row["seed"])) for name in EXPERIMENTS]
            scores = [percent(row[name]) for name in ("success_rate", "final_success_rate")]
            cost = f"{int(row['steps']) / 1000:.0f}k", row["minutes"]
            lines.append([row["task"], *scores, row["acted_by"], *cost, *map(percent, others)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def percent(rate: str | None) -> str:
    return f"{100 * float(rate):.0f}" if rate else ""


if __name__ == "__main__":
    print(table())
