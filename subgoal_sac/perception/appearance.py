"""Makes videos look like the live camera's frames."""

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.regression import ridge

EDGES = (0.007, 0.027)  # the two blurs whose difference keeps edges, as shares of the height
RIDGE = 0.01
PIXEL_NOISE = 0.5  # a variance


def appearance_offset(recorded: Array, live: Array) -> Array:
    """`[height, width, 3]`: what all the videos' first frames have, and the live ones lack.

    Lighting and compression would pass for a shift of the arm and of every object. The plain
    difference of means would also hold the luck of the starts. Edges tell the two apart: the mean
    filmed frame is rebuilt from the live ones that have its edges, and the rest is the offset.
    """
    usual = live.mean(0, np.float32)
    gap, varied = recorded.mean(0, np.float32) - usual, live - usual
    edges = np.stack([_edges(frame) for frame in varied])
    penalty = RIDGE * float(np.square(edges).sum(1).mean()) + PIXEL_NOISE * gap.size
    return gap - np.tensordot(ridge(edges.T, _edges(gap), penalty), varied, 1)


def _edges(frame: Array) -> Array:
    sharp, soft = (cv2.GaussianBlur(frame, (0, 0), share * len(frame)) for share in EDGES)
    return (sharp - soft).ravel()


def without_offset(frames: Array, offset: Array) -> Array:
    """As the live camera would show them."""
    return (frames - offset.round().astype(np.int16)).clip(0, 255).astype(np.uint8)
