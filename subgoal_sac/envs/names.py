"""Task names, checked without importing a simulator."""

import re

from subgoal_sac.errors import UserError, suggest

METAWORLD_TASKS = """
assembly basketball bin-picking box-close button-press-topdown button-press-topdown-wall
button-press button-press-wall coffee-button coffee-pull coffee-push dial-turn disassemble
door-close door-lock door-open door-unlock drawer-close drawer-open faucet-close faucet-open
hammer hand-insert handle-press-side handle-press handle-pull-side handle-pull lever-pull
peg-insert-side peg-unplug-side pick-out-of-hole pick-place pick-place-wall plate-slide-back-side
plate-slide-back plate-slide-side plate-slide push-back push push-wall reach reach-wall
shelf-place soccer stick-pull stick-push sweep-into sweep window-close window-open
""".split()  # noqa: SIM905


def canonical_name(name: str) -> str:
    task = re.sub(r"-v[23]$", "", name.strip())
    if task not in METAWORLD_TASKS:
        hint = suggest(task, METAWORLD_TASKS) or " Give a Meta-World task, such as door-open."
        raise UserError(f"Unknown env_name '{name}'.{hint}")
    return task
