"""Tells implausible plans from their pixels, beside the demos of their task."""

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.video_planner.thumbnails import thumbnails

FAULTS = ("no_progress", "far", "wrong_order")
# Set by hand, so that real keyframes pass, and still or shuffled ones do not.
LEAST_MOTION = 0.25  # of the nearest demo's
LEAST_ORDER = 0.5  # correlation of a plan's times with those of the frames that it resembles


class Guard:
    def __init__(self, clips: Array) -> None:
        self._changes = np.stack([_changes(clip) for clip in clips])

    def fault(self, plan: Array) -> str:
        changes = _changes(plan)
        squares = np.square(self._changes).sum(2)[:, None] + np.square(changes).sum(1)[:, None]
        gaps = np.sqrt((squares - 2 * changes @ self._changes.mT).clip(0))  # [clips, ours, theirs]
        nearest = gaps.min(2).mean(1).argmin()
        motion = np.linalg.norm(self._changes[nearest], axis=1)
        if np.linalg.norm(changes[-1]) < LEAST_MOTION * motion[-1]:
            return "no_progress"
        if gaps[nearest].min(1).mean() > motion.mean():  # standing still would be nearer
            return "far"
        times = gaps[nearest].argmin(1)
        if len(times) > 2 and not (np.ptp(times) and _correlation(times) >= LEAST_ORDER):
            return "wrong_order"
        return ""


def _changes(clip: Array) -> Array:
    small = thumbnails(clip)
    return small[1:] - small[0]


def _correlation(times: Array) -> float:
    return float(np.corrcoef(times, np.arange(len(times)))[0, 1])
