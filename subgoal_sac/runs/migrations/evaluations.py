"""Reads the scores that an earlier release stored."""

from typing import Any

Row = dict[str, Any]


def stored_settings(settings: Row) -> Row:
    """A run was once named by its actor's weights, which do not tell it from others."""
    by_actor = settings["policy"].startswith("the run with weights")
    return {key: value for key, value in settings.items() if not (by_actor and key == "policy")}


def stored_episode(row: Row, stopped_at_success: bool) -> Row:
    """Clipping was not counted, and `success` was copied into a final one that nobody saw."""
    unknown = {"final_success": None} if stopped_at_success else {}
    return row | {"clipped_actions": row.get("clipped_actions")} | unknown


def stored_score(row: Row) -> Row:
    """A row of `eval.csv`. Runs once ended on their validation alone."""
    return row | {
        "confirmed_success_rate": row.get(
            "confirmed_success_rate", row.get("validation_success_rate")
        )
    }
