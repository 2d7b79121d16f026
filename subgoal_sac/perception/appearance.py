"""How videos' first frames differ from the live camera's."""

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.keyframes import NOISE_LEVEL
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


def lighting_offset(recorded: Array, live: Array) -> Array:
    """The same, where no video begins on time. What a change of exposure cannot explain is left
    out, since it may be the robot in another place."""
    usual, filmed = np.median(live, axis=0), np.median(recorded, axis=0)
    exposed = usual * np.median((filmed + 1) / (usual + 1), axis=(0, 1))
    robot = cv2.dilate(changed(filmed, exposed, 2 * NOISE_LEVEL).view(np.uint8), np.ones((5, 5)))
    return (np.where(robot[..., None], exposed, filmed) - usual).astype(np.float32)


def changed(frame: Array, other: Array, level: float = NOISE_LEVEL) -> Array:
    """The pixels that differ. A blur takes out the flicker of a codec or a sensor."""
    change = cv2.GaussianBlur(np.subtract(frame, other, dtype=np.float32), (0, 0), 1)
    return np.abs(change).max(axis=2) > level


def _edges(frame: Array) -> Array:
    sharp, soft = (cv2.GaussianBlur(frame, (0, 0), share * len(frame)) for share in EDGES)
    return (sharp - soft).ravel()
