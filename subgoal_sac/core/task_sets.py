"""Meta-World's benchmark sets, and the difficulty groups by which papers report its tasks."""

from collections.abc import Sequence

from subgoal_sac.core.tasks import METAWORLD_TASKS, canonical_name

SETS = {
    "MT10": [
        *("reach", "push", "pick-place", "door-open", "drawer-open", "drawer-close"),
        *("button-press-topdown", "peg-insert-side", "window-open", "window-close"),
    ],
    "MT50": METAWORLD_TASKS,
}
_NOT_EASY = {
    "medium": [
        *("basketball", "bin-picking", "box-close", "coffee-pull", "coffee-push", "hammer"),
        *("peg-insert-side", "push-wall", "soccer", "sweep", "sweep-into"),
    ],
    "hard": ["assembly", "hand-insert", "pick-out-of-hole", "pick-place", "push", "push-back"],
    "very hard": ["disassemble", "pick-place-wall", "shelf-place", "stick-pull", "stick-push"],
}
DIFFICULTIES = {
    "easy": [t for t in METAWORLD_TASKS if not any(t in group for group in _NOT_EASY.values())],
    **_NOT_EASY,
}


def expand_sets(names: Sequence[str]) -> list[str]:
    """Canonical task names, with MT10 and MT50 standing for their tasks."""
    tasks = (task for name in names for task in SETS.get(name.strip().upper(), [name]))
    return list(dict.fromkeys(map(canonical_name, tasks)))
