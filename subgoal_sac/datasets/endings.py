"""Where a video's action ends, and whether it ends as the others of its set do."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from subgoal_sac.core.arrays import Array, interpolate
from subgoal_sac.core.images import resize
from subgoal_sac.core.keyframes import moving
from subgoal_sac.perception.appearance import changed

ROWS, MOMENTS = 14, 32  # of the thumbnails by which videos are compared
NEIGHBOURS = 5
LEAST_VIDEOS = 8
# On six Meta-World tasks and seven of LIBERO's, whole videos got through 0.77 of their neighbours
# or more, with a median of 0.95 or more. First halves got through about 0.5.
FINISHED, USUALLY_FINISHED = 0.72, 0.9
# Their last frames were also under half as far from that moment as from the neighbours' ends, on
# all but the longest tasks.
CLEARLY_NEARER = 0.5
MOST_UNFINISHED = 0.25  # of a set; if more seem so, the task has no one ending, as in `reach`


class Comparison(NamedTuple):
    """Of a video with another."""

    share: float  # of the other that it gets through
    travel: float  # how much its picture changes on the way, over how much the other's does
    nearness: float  # its last frame's distance from that moment, over that from the other's end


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
            shares = np.array([self._compared(*each).share for each in self._paths.items()])
            few = np.mean(shares < FINISHED) <= MOST_UNFINISHED
            self._alike = bool(few and np.median(shares) >= USUALLY_FINISHED)

    def fault(self, name: str, frames: Array) -> str:
        """What shows that a video does not finish the task, if anything does."""
        if not self._alike:
            return ""
        # A hand that comes back the way it went also ends on a picture from the others' middle.
        share, travel, nearness = self._compared(name, _path(frames))
        if max(share, travel) >= FINISHED or nearness >= CLEARLY_NEARER:
            return ""
        return f"does not finish the task: it ends where other demos are {share:.0%} done"

    def _compared(self, name: str, path: Array) -> Comparison:
        """With the videos most like it."""
        others = [other for key, other in self._paths.items() if key != name]
        nearest = sorted(_open_ended_warp(path, other) for other in others)[:NEIGHBOURS]
        return Comparison._make(np.median([found for _, found in nearest], axis=0).tolist())


def _path(frames: Array) -> Array:
    """`[MOMENTS, values]`: what has changed since the first frame, at even times."""
    small = resize(frames, 2 * ROWS, 2 * ROWS).astype(np.float32)
    small = np.stack([cv2.GaussianBlur(frame, (0, 0), 1)[::2, ::2].ravel() for frame in small])
    return interpolate(small - small[0], np.linspace(0, len(small) - 1, MOMENTS))


def _open_ended_warp(path: Array, other: Array) -> tuple[float, Comparison]:
    """Dynamic time warping of `path` onto a beginning of `other`, and its cost."""
    costs = cdist(path, other)
    total = costs[0]
    for row in costs[1:]:
        total = row + np.minimum.accumulate(total)
    end = int(total.argmin())
    own, others = (np.linalg.norm(np.diff(each, axis=0), axis=1).sum() for each in (path, other))
    ratios = np.divide([own, costs[-1, end]], np.add([others, costs[-1, -1]], 1e-9))
    return float(total[end]), Comparison(end / (len(total) - 1), *ratios)
