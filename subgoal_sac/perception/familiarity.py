"""Tells a picture that is unlike any that a run has learned from, and what is wrong with it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.plans import Moment, Observation

ROWS = 16  # of a thumbnail
KEPT = 64  # first frames, and as many later ones
TOLERANCE = 0.15  # of the picture's brightness, within which a cell's colour is a known one
DARKEST = 24  # of 255; a darker picture is not brightened, or black would pass for any plain scene
TURNS: dict[str, Callable[[Array], Array]] = {
    "has red and blue swapped. Give RGB, not OpenCV's BGR": lambda frame: frame[..., ::-1],
    "is upside down. Flip its rows": lambda frame: frame[::-1],
    "is mirrored. Flip its columns": lambda frame: frame[:, ::-1],
    "is upside down. Turn it by 180°": lambda frame: frame[::-1, ::-1],
}
FROZEN = "is frozen: it has not changed while the robot moved. Check the camera's stream"


class BadPicture(UserError, ValueError):
    """An export's callers expect a `ValueError`."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"The camera's picture {fault}.")


class KnownPictures(NamedTuple):
    thumbnails: Array  # [pictures, rows, columns, 3]
    limit: float  # of strangeness
    start: Array  # [rows, columns, 3] the usual first frame, and NaN where starts differ
    unseen_motion: Array  # [pose] how far each value may go with no change in the picture

    @classmethod
    def of(cls, videos: Sequence[Array], poses: Sequence[Array], arm: Array) -> "KnownPictures":
        """`poses` go with the first of the `videos`. `arm` marks the values that a camera shows."""
        firsts = np.stack([thumbnail(video[0]) for video in videos[:KEPT]])
        later = np.stack([thumbnail(frame) for video in videos[:KEPT] for frame in video])
        known = np.concatenate([firsts, later[:: -(-len(later) // KEPT)]])
        # Where starts differ widely, or the camera is on the hand, much is new in any episode.
        at_start = max(strangeness(x, np.delete(firsts, i, 0)) for i, x in enumerate(firsts))
        worst = max(at_start, *(strangeness(each, known) for each in later))
        pairs = zip(videos, poses, strict=False)
        unseen = np.max([np.full(len(arm), 0.5), *(_unseen_motion(*pair) for pair in pairs)], 0)
        usual = np.median(firsts, axis=0)
        start = np.where(_alike(firsts, usual).mean(0)[..., None] > 0.9, usual, np.nan)
        return cls(known, (2 * worst + 1) / 3, start, np.where(arm, 2 * unseen, np.inf))

    def checked(self, obs: Observation, moment: Moment) -> Observation:
        """With the fault of its picture, if that has one."""
        before = moment.previous
        if not (before and np.array_equal(obs.frame, before.frame)):
            return replace(obs, fault=self.fault(moment.frame, obs.frame, is_first=not before))
        unseen = before.unseen + obs.pose.astype(float) - before.pose
        frozen = FROZEN if (np.abs(unseen) > self.unseen_motion).any() else ""
        return replace(obs, fault=before.fault or frozen, unseen=unseen)

    def fault(self, frame: Array, corrected: Array, is_first: bool) -> str:
        """`corrected` is the frame as the policy takes it, with any bump of the camera undone."""
        new = strangeness(thumbnail(corrected), self.thumbnails)
        if (is_first or new > self.limit) and np.ptp(frame, axis=(0, 1)).max() < DARKEST / 2:
            return "is black or blank. Check the camera, and that nothing covers it"
        # In a plain scene few cells tell, and only at a start is it known what those should show.
        for fault, turn in TURNS.items() if is_first else ():
            turned = turn(self.start)
            telling = np.abs(turned - self.start).max(-1) > 2 * TOLERANCE
            if telling.sum() > 1 and _alike(thumbnail(frame), turned)[telling].mean() > 0.75:
                return fault
        if new <= self.limit:
            return ""
        return (
            f"is not of the scene that the run knows: {new:.0%} of it is new. Check which "
            "camera it is from, and how that stands"
        )


def strangeness(seen: Array, known: Array) -> float:
    """The share of a thumbnail's cells whose colour none of the `known` ones has there."""
    return 1 - float(_alike(known, seen).any(0).mean())


def _alike(first: Array, second: Array) -> Array:
    gaps = np.abs(first - second)
    return np.maximum(np.maximum(gaps[..., 0], gaps[..., 1]), gaps[..., 2]) <= TOLERANCE


def thumbnail(frame: Array) -> Array:
    """Each colour is divided by its usual level, so that other light changes nothing."""
    height, width, _ = frame.shape
    rows = _averaging(height, ROWS) @ frame.reshape(height, -1).astype(np.float32)
    cells = _averaging(width, ROWS * width // height) @ rows.reshape(ROWS, width, 3)
    ordered = np.sort(cells.reshape(-1, 3), axis=0)  # Its middle is quicker than np.median.
    return cells / ordered[len(ordered) // 2].clip(DARKEST)


@cache
def _averaging(pixels: int, cells: int) -> Array:
    lengths = np.diff(np.arange(cells + 1) * pixels // cells)
    return np.diag(1 / lengths).repeat(lengths, axis=1).astype(np.float32)


def _unseen_motion(video: Array, poses: Array) -> Array:
    changed = np.r_[True, [not np.array_equal(*pair) for pair in pairwise(video)]]
    since = np.maximum.accumulate(np.arange(len(video)) * changed)
    return np.abs(poses.astype(float) - poses[since]).max(0)
