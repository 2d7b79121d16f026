"""Reference lines: a known score, such as an expert's or a published one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from subgoal_sac.core.errors import UserError, suggest


class Reference(NamedTuple):
    label: str
    success: float
    task: str  # or nothing, for every panel


def parse_reference(text: str, panels: Sequence[str]) -> Reference:
    match = re.fullmatch(r"(.+)=\s*(\d*\.?\d+)\s*(%?)\s*(?:@(.+))?", text)
    if not match or (success := float(match[2]) / (100 if match[3] else 1)) > 1:
        raise UserError(
            f"--reference={text}: write LABEL=SUCCESS or LABEL=SUCCESS@TASK, with a success such "
            "as 0.9 or 90%."
        )
    task = (match[4] or "").strip()
    if task and task not in panels:
        raise UserError(f"--reference={text}: no panel is called {task}.{suggest(task, panels)}")
    return Reference(match[1].strip(), success, task)
