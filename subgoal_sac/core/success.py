"""Reads success from the `info` of a Gymnasium env."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import SUCCESS_KEYS

WHOLE_TASK = "task"  # robomimic's key, beside one for each part of the task


def of_last_step(info: Mapping[str, Any]) -> Mapping[str, Any]:
    """An env that resets itself gives the next episode's info, and this one's within that."""
    final = info.get("final_info")
    if isinstance(final, list | tuple | np.ndarray):  # A vector env has one for each of its envs.
        final = final[0]
    return {**info, **(final or {})}


def success_flags(info: Mapping[str, Any]) -> dict[str, bool]:
    """Those success keys that `info` has, as plain booleans."""
    info = of_last_step(info)
    return {key: _flag(key, info[key]) for key in SUCCESS_KEYS if key in info}


def _flag(key: str, value: Any) -> bool:
    if isinstance(value, Mapping) and WHOLE_TASK in value:
        return _flag(key, value[WHOLE_TASK])
    if isinstance(value, Mapping) and len(value) == 1:
        return _flag(key, *value.values())
    items = value.ravel().tolist() if hasattr(value, "ravel") else value
    item = items[0] if isinstance(items, list | tuple) and len(items) == 1 else items
    if item is None or (isinstance(item, float) and np.isnan(item)):
        return False
    if item not in (0, 1):
        raise UserError(
            f"The env's info['{key}'] is {value!r}, which does not say whether the task is solved. "
            f"Give True or False, or a dict with that under '{WHOLE_TASK}'."
        )
    return bool(item)
