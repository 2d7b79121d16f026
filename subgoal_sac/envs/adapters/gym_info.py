"""What a Gymnasium env's `info` tells besides success: an instruction, and a person's action."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.core.success import of_last_step


def instruction(info: Mapping[str, Any]) -> str:
    text = info.get("instruction")
    if not isinstance(text, str | None):
        raise UserError(f"The env's info['instruction'] is {text!r}. It must be one string.")
    return str(text or "")


def correction(info: Mapping[str, Any], spec: EnvSpec) -> Array | None:
    """HIL-SERL gives its key only while a person acts. gym-hil always gives one, and a flag."""
    info = of_last_step(info)
    key = "intervene_action" if "intervene_action" in info else "teleop_action"
    if not info.get("is_intervention", info.get("intervene_action") is not None):
        return None
    try:
        action = np.array(info.get(key), np.float32).reshape(spec.low.shape)
        if np.isfinite(action).all():
            return action.clip(spec.low, spec.high)
    except (TypeError, ValueError):
        pass
    raise UserError(
        f"The env reports a correction, but its info['{key}'] is {info.get(key)!r}. It must be the "
        f"action that was taken: {len(spec.low)} finite values, in the action space's units."
    )
