"""Videos that begin once the robot is already on its way."""

import numpy as np
from scipy.ndimage import binary_dilation

from subgoal_sac.core.arrays import Array
from subgoal_sac.datasets.likeness import Firsts, correlation
from subgoal_sac.perception.appearance import changed

OPENING = 0.15  # of a video's moving frames, in which only the robot is taken to move
# Of the live starts' agreement with each other. Public LIBERO videos that begin on time have 0.64
# or more, and Meta-World's have about 0.3 once the hand has gone 10 cm.
ON_TIME = 0.6


def is_late(frames: Array, live: Firsts) -> bool:
    """Whether outlines that every live start has are missing where the video first moves."""
    opening = Firsts(frames[: 2 + int(OPENING * len(frames))])
    robot = np.any([changed(frame, opening.frames[0]) for frame in opening.frames], axis=0)
    weights, starts = robot * live.edges**2 / (0.05 + live.unrest), live.each_edges

    def agreement(edges: Array, others: Array) -> float:
        return max(correlation(edges, other, weights) for other in others)

    usual = np.median([agreement(own, np.delete(starts, i, 0)) for i, own in enumerate(starts)])
    return bool(usual > ON_TIME and agreement(opening.each_edges[0], starts) < ON_TIME * usual)


def missing_start(firsts: Array, live: Array) -> Array:
    """What late videos would have begun with: their own objects, in the usual live first frame."""
    usual = np.median(live, axis=0)
    objects = binary_dilation(np.any([changed(frame, usual) for frame in live], axis=0))
    return np.where(objects[..., None], firsts, usual).astype(np.uint8)
