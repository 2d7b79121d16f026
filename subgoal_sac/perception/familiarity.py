"""Tells a picture that is unlike any that a run has learned from, and what is wrong with it."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError

ROWS = 16  # of a thumbnail
KEPT = 64  # first frames, and as many later ones
TOLERANCE = 0.15  # of the picture's brightness, within which a cell's colour is a known one
DARKEST = 24  # of 255; a darker picture is not brightened, or black would pass for any plain scene
CORRECTIONS: dict[str, Callable[[Array], Array]] = {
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
    """A picture's strangeness is the share of its cells whose colour is never seen there."""

    thumbnails: Array  # [pictures, rows, columns, 3]
    limit: float  # of strangeness
    unseen_motion: float  # how far the pose may go, in its own spreads, with no change in a picture

    @classmethod
    def of(cls, firsts: Array, videos: Sequence[Array], poses: Sequence[Array] = ()) -> "KnownPictures":
        """`poses` go with the first of the `videos`, and show how far the robot can move unseen."""
        later = np.stack([thumbnail(frame) for video in videos for frame in video])
        kept = later[:: -(-len(later) // KEPT)]
        known = cls(np.stack([*map(thumbnail, firsts[:KEPT]), *kept]), 1, 0)
        # A camera on the hand sees much that is new in any episode, and so is given more room.
        limit = (2 * max(map(known._strangeness, later)) + 1) / 3
        unseen = [_unseen_motion(*pair) for pair in zip(videos, poses, strict=False)]
        return known._replace(limit=limit, unseen_motion=max([0.5, *unseen]) * 2)

    def fault(self, frame: Array, corrected: Array, is_first: bool) -> str:
        """`corrected` is the frame as the policy takes it, with any bump of the camera undone."""
        strangeness = self._strangeness(thumbnail(corrected))
        # In a plain scene, few cells tell. Only at a start is it known what those should show.
        if strangeness > (2 / ROWS**2 if is_first else self.limit):
            for fault, correct in CORRECTIONS.items():
                if self._strangeness(thumbnail(correct(frame))) < strangeness / 4:
                    return fault
        if strangeness <= self.limit:
            return ""
        if np.ptp(frame, axis=(0, 1)).max() < DARKEST:
            return "is black or blank. Check the camera, and that nothing covers it"
        return (
            f"is not of the scene that the run knows: {strangeness:.0%} of it is new. Check which "
            "camera it is from, and how that stands"
        )

    def _strangeness(self, seen: Array) -> float:
        gaps = np.abs(self.thumbnails - seen)
        nearest = np.maximum(np.maximum(gaps[..., 0], gaps[..., 1]), gaps[..., 2]).min(0)
        return float((nearest > TOLERANCE).mean())


def thumbnail(frame: Array) -> Array:
    """Each colour is divided by its usual level, so that other light changes nothing."""
    counts = ROWS, ROWS * frame.shape[1] // len(frame)
    edges = [np.arange(n + 1) * side // n for n, side in zip(counts, frame.shape, strict=False)]
    rows = np.add.reduceat(frame, edges[0][:-1], 0, np.float32)
    cells = np.add.reduceat(rows, edges[1][:-1], 1) / np.outer(*map(np.diff, edges))[..., None]
    return (cells / np.median(cells, axis=(0, 1)).clip(DARKEST)).astype(np.float32)


def _unseen_motion(video: Array, poses: Array) -> float:
    changed = np.r_[True, [not np.array_equal(*pair) for pair in pairwise(video)]]
    since = np.maximum.accumulate(np.arange(len(video)) * changed)
    return float(np.linalg.norm(poses.astype(float) - poses[since], axis=1).max())
