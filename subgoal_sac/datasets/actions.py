"""Whether recorded actions mean to the live simulator what they meant to their recorder."""

from collections.abc import Sequence

import numpy as np

from subgoal_sac.core import tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.records import EnvSpec

POSE_WIDTH = 7  # of one robosuite arm: a position, a rotation vector and the gripper
GRIPPERS = slice(POSE_WIDTH - 1, None, POSE_WIDTH)
TURNED_OVER = 2.0  # radians; a hand that points down is turned by pi, and no step is for long
NEAR_HAND, FAR_FROM_ORIGIN = 0.08, 0.3  # metres
# Raw teleoperation and Meta-World's own experts overshoot the range, but not as other units do.
MAX_OVERSHOOT, MAX_SHARE_BEYOND = 50, 0.6
FRAMES_ALONE = "To learn from the frames alone, set demos.use_actions=false and base_policy=auto."


def are_poses(actions: Array, hand: Array | None = None) -> bool:
    """Whether a robosuite arm's actions are absolute targets. `hand` is its recorded position."""
    if actions.ndim != 2 or not actions.size or actions.shape[1] % POSE_WIDTH:
        return False
    if np.median(np.linalg.norm(actions[:, 3:6], axis=1)) > TURNED_OVER:
        return True
    if hand is None or hand.shape != actions[:, :3].shape:
        return False
    gap, reach = (np.median(np.linalg.norm(x, axis=1)) for x in (actions[:, :3] - hand, hand))
    return bool(gap < NEAR_HAND and reach > FAR_FROM_ORIGIN)


def open_gripper(demos: Sequence[Array], task: str) -> int | None:
    """The value that opens the fingers, in a set that has 0 and 1 where robosuite has -1 and 1.

    Episodes begin with open fingers. Only in LIBERO's is 0 never meant to hold them as they are.
    """
    family = tasks.family(task)
    grips = [
        x[:, GRIPPERS] for x in demos if x.ndim == 2 and x.size and not x.shape[1] % POSE_WIDTH
    ]
    if not (grips and family.draws_states) or any(((x < 0) | (x > 1)).any() for x in grips):
        return None
    first = round(np.nan_to_num(np.median([x[0, 0] for x in grips])))
    return first if family == tasks.LIBERO or (first and not all(map(np.all, grips))) else None


def with_signed_gripper(actions: Array, opening: int | None) -> Array:
    if opening is not None:
        actions = actions.copy()
        actions[:, GRIPPERS] = 2 * np.abs(actions[:, GRIPPERS] - opening) - 1
    return actions


def as_executed(actions: Array, task: str, spec: EnvSpec) -> Array:
    """Clipped where the stock simulator clips them itself, so that they move the arm as before."""
    family = tasks.family(task)
    if family in (tasks.GYM, tasks.ROBOTWIN) or actions.shape[1:] != spec.low.shape:
        return actions
    if family != tasks.METAWORLD and are_poses(actions):
        raise ValueError(f"its actions are absolute poses, and {task} takes steps. {FRAMES_ALONE}")
    sizes = np.abs(spec.to_unit(actions))
    if sizes.max() > MAX_OVERSHOOT or (sizes > 1).mean() > MAX_SHARE_BEYOND:
        raise ValueError(
            f"its actions run from {actions.min():.3g} to {actions.max():.3g}, so they are not in "
            f"the units of {task}, which takes {spec.low.min():g} to {spec.high.max():g}. "
            f"{FRAMES_ALONE}"
        )
    return actions.clip(spec.low, spec.high)
