"""Videos that begin once the robot is already on its way."""

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import binary_dilation

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.images import resize
from subgoal_sac.datasets.likeness import SIZE, Firsts, correlation
from subgoal_sac.perception.appearance import changed

OPENING = 0.15  # of a video's moving frames, in which only the robot is taken to move
AT_HOME = 0.6  # of the videos first move at one place, if the robot has a usual start
# A video's miss is one less the correlation of its robot's outline with the live one. On time, it
# is 0.01 to 0.02 on Meta-World, and 0.12 to 0.36 in public LIBERO videos. A Meta-World hand that
# has gone 1 cm gives 0.08, and its ghost in the appearance offset then shifts all labels.
TIMES_THE_BEST, MARGIN, ALWAYS_LATE = 4, 0.02, 0.4


class LateStarts:
    """Compares the outlines that all live starts have, where a video first moves."""

    def __init__(self, videos: Iterable[Array], live: Firsts) -> None:
        """The best of `videos` shows how well the two cameras' pictures can agree."""
        self._live = live
        videos = list(videos)
        best = min((self._misses(frames)[0] for frames in videos), default=1.0)
        # A robot that may begin anywhere has no start to have left.
        self._has_home = bool(not videos or np.mean([*map(_opening, videos)], 0).max() > AT_HOME)
        self._allowed = min(TIMES_THE_BEST * best + MARGIN, ALWAYS_LATE)

    def is_late(self, frames: Array) -> bool:
        miss, among_live_starts = self._misses(frames)
        return self._has_home and miss > self._allowed + TIMES_THE_BEST * among_live_starts

    def _misses(self, frames: Array) -> tuple[float, float]:
        """That of the video's first frame, and that of a usual live start against the others."""
        live = self._live
        weights, starts = _opening(frames) * live.edges**2 / (0.05 + live.unrest), live.each_edges

        def miss(edges: Array, others: Array) -> float:
            return 1 - max(correlation(edges, other, weights) for other in others)

        usual = np.median([miss(own, np.delete(starts, at, 0)) for at, own in enumerate(starts)])
        return miss(Firsts(frames[:1]).each_edges[0], starts), float(usual)


def _opening(frames: Array) -> Array:
    """The pixels at which a video first moves."""
    opening = resize(frames[: 2 + int(OPENING * len(frames))], SIZE, SIZE)
    return np.any([changed(frame, opening[0]) for frame in opening], axis=0)


def lead_in(poses: Array, start: Array, scale: Array) -> Array:
    """The poses from `start` to a late video's first, at that video's mean pace.

    Without them, the planner would take the hand's first pose for a sign of where the objects are.
    """
    pace = np.linalg.norm(np.diff(poses, axis=0) * scale, axis=1).mean() + 1e-9
    count = np.clip(round(np.linalg.norm((poses[0] - start) * scale) / pace), 1, len(poses))
    return np.linspace(start, poses[0], count, endpoint=False)


def missing_start(firsts: Array, live: Array) -> Array:
    """What late videos would have begun with: their own objects, in the usual live first frame."""
    usual = np.median(live, axis=0)
    objects = binary_dilation(np.any([changed(frame, usual) for frame in live], axis=0))
    return np.where(objects[..., None], firsts, usual).astype(np.uint8)
