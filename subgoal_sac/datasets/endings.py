"""Where a video's action ends, and whether it ends as the others of its set do."""

from collections.abc import Mapping

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from subgoal_sac.core.arrays import Array, interpolate
from subgoal_sac.core.keyframes import moving
from subgoal_sac.perception.appearance import changed
from subgoal_sac.utils.images import resize

ROWS, MOMENTS = 14, 32  # of the thumbnails by which videos are compared
NEIGHBOURS = 5
LEAST_VIDEOS = 8
# On six Meta-World tasks and seven of LIBERO's, whole videos got through 0.77 of their neighbours
# or more, with a median of 0.95 or more. First halves got through about 0.5.
FINISHED, USUALLY_FINISHED = 0.72, 0.9
MOST_UNFINISHED = 0.25  # of a set; if more seem so, the task has no one ending, as in `reach`


def without_idle_ends(frames: Array) -> Array:
    """Indices of the moving frames, less those at either end in which only noise moves."""
    times = moving(frames)
    begun = next((at for at, t in enumerate(times) if changed(frames[t], frames[0]).any()), None)
    if begun is None:
        return times
    ended = len(times) - 1
    while ended > begun and not changed(frames[times[ended - 1]], frames[-1]).any():
        ended -= 1
    return times[np.r_[0, begun : ended + 1]]


class Endings:
    """Videos carry no success flag, so most of a set is trusted to finish the task."""

    def __init__(self, videos: Mapping[str, Array]) -> None:
        """`videos` are some of the set, by name, without their idle ends."""
        self._paths = {name: _path(frames) for name, frames in videos.items()}
        self._alike = False
        if len(videos) >= LEAST_VIDEOS:
            shares = np.array([self._share_done(*each) for each in self._paths.items()])
            few = np.mean(shares < FINISHED) <= MOST_UNFINISHED
            self._alike = bool(few and np.median(shares) >= USUALLY_FINISHED)

    def fault(self, name: str, frames: Array) -> str:
        """What shows that a video does not finish the task, if anything does."""
        if not self._alike or (share := self._share_done(name, _path(frames))) >= FINISHED:
            return ""
        return f"does not finish the task: it ends where other demos are {share:.0%} done"

    def _share_done(self, name: str, path: Array) -> float:
        """How far through the videos most like it this one gets, from 0 to 1."""
        others = [other for key, other in self._paths.items() if key != name]
        nearest = sorted(_open_ended_warp(cdist(path, other)) for other in others)[:NEIGHBOURS]
        return float(np.median([share for _, share in nearest]))


def _path(frames: Array) -> Array:
    """`[MOMENTS, values]`: what has changed since the first frame, at even times."""
    small = resize(frames, 2 * ROWS, 2 * ROWS).astype(np.float32)
    small = np.stack([cv2.GaussianBlur(frame, (0, 0), 1)[::2, ::2].ravel() for frame in small])
    return interpolate(small - small[0], np.linspace(0, len(small) - 1, MOMENTS))


def _open_ended_warp(costs: Array) -> tuple[float, float]:
    """Dynamic time warping of all rows onto the first columns: its cost, and their share."""
    total = costs[0]
    for row in costs[1:]:
        total = row + np.minimum.accumulate(total)
    return float(total.min()), float(total.argmin() / (len(total) - 1))
