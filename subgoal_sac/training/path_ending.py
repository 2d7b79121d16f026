"""Learns from the success flag where a path should end, so that a solved task stays solved.

Demos end on the very edge of success, so paths go on past them. Some then pass through the goal.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.robots.dynamics import LOOKAHEAD

MARGIN = 1.5  # episodes by which an earlier end must be better, since one alone may be chance
TRIED_SWEEPS = 20
LEAST_GAIN = 0.1  # their mean gain, below which plans sweep no more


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


def sweep_gain(episode: Episode) -> int | None:
    """1 if the last plan's sweep found a goal that had been missed, 0 if it did not, and -1 if it
    undid a success. None if it never began, or had nothing to find and did no harm."""
    last, waypoints = len(episode.plans) - 1, episode.plans[-1].waypoints
    # The controller aims ahead of the waypoint that has been reached.
    begins = len(waypoints.poses) - waypoints.swept - LOOKAHEAD
    sweeping = [s.plan == last and s.tracking.waypoint >= begins for s in episode.steps[:-1]]
    if not (waypoints.swept and any(sweeping)):
        return None
    before = episode.successes[: sweeping.index(True)]
    if not any(before):
        return int(episode.solved)
    return -1 if before[-1] and not episode.successes[-1] else None


def worth_sweeping(found: Sequence[int]) -> bool:
    return len(found) < TRIED_SWEEPS or fmean(found) >= LEAST_GAIN
