"""Learns from the success flag where a path should end, so that a solved task stays solved.

Demos end on the very edge of success, so paths go on past them. Some then pass through the goal.
"""

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode

MARGIN = 1.5  # episodes by which an earlier end must be better, since one alone may be chance


def gains(episode: Episode, length: int, first: int) -> Array:
    """`[length]`: what each waypoint after `first` added to having been solved, and to being so."""
    plan, values = len(episode.plans) - 1, np.full(length, np.nan)
    shift = length - len(episode.plans[plan].waypoints.poses)  # Every plan ends where the paths do.
    solved = np.array(episode.successes) > 0
    worth = 1.0 * solved + np.maximum.accumulate(solved)
    for step, value in zip(episode.steps[1:], worth, strict=True):
        if step.plan == plan and (waypoint := step.tracking.waypoint + shift) >= first:
            values[waypoint] = value
    return np.nan_to_num(np.diff(values, prepend=np.nan))


def best_end(total_gains: Array) -> int:
    """The last waypoint that no other is clearly better than."""
    worth = total_gains.cumsum()
    return int(np.flatnonzero(worth > worth.max() - MARGIN)[-1])
