"""Which plans an evaluation's episodes really followed."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any


def plan_summary(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """From each episode's `Episode.plan_use`."""
    generated, refused, replans = (
        round(fmean(row.get(key, 0) for row in rows), 4)
        for key in ("generated", "refused", "replans")
    )
    return {
        "plan_source": "video" if generated else "demo",
        "generated_share": generated,
        "refused_share": refused,
        "replans": replans,
    }


def describe_plans(row: Mapping[str, Any]) -> str:
    """A few words for a row of `eval.csv`."""
    refused = float(row.get("refused_share") or 0)
    if not refused:
        return f"{row['plan_source']} plans"
    if row["plan_source"] == "demo":
        return "demo plans, since the guard refused every generated one"
    return f"video plans, of which the guard replaced {refused:.0%} by a demo's"
