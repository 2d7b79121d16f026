"""Tells, without labels, which pixels of a task's first frames show its objects."""

from collections.abc import Sequence

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array

# Set by looking at the masks of the tasks that the method was tuned on.
CHANGE = 25  # of 255; a smaller difference between two frames is noise
MOST, FEW = 0.6, 0.1  # shares of the videos, or of a patch
SHARPER, LEAST_PIXELS = 1.3, 8


def object_masks(firsts: Array, videos: Sequence[Array], ends: Array) -> Array:
    """`[starts, height, width]`: what differs from the usual start, or is always taken away.

    The `videos` show the robot moving, and seldom touching anything. `ends` are the last frames of
    the demos.
    """
    usual = np.median(firsts, axis=0).astype(np.uint8)
    varying = np.stack([differing(first, usual) for first in firsts])
    robot = grown(np.mean([differing(video[-1], video[0]) for video in videos], axis=0) > MOST)
    gone = (np.mean([differing(end, usual) for end in ends], axis=0) > MOST) * (1 - robot)
    count, patches = cv2.connectedComponents(gone.astype(np.uint8))
    # Where something has left, its outline is in the first frame. Where it has come, in the last.
    before, after = _edges(usual), np.mean([_edges(end) for end in ends], axis=0)
    for patch in (patches == number for number in range(1, count)):
        around = grown(patch) > 0
        left = before[around].sum() > SHARPER * after[around].sum()
        fixed = varying[:, patch].mean() < FEW and robot[around].mean() < FEW
        varying[:, patch] += left and fixed and patch.sum() >= LEAST_PIXELS
    return varying.clip(max=1) * (1 - robot)


def empty_scene(firsts: Array) -> Array:
    """The usual first frame holds parts of an object that often lies in one place. There, each
    pixel is taken from the start that is most like its surroundings."""
    usual = np.median(firsts, axis=0).astype(np.uint8)
    often = grown(np.mean([differing(first, usual) for first in firsts], axis=0) > FEW)
    covered = cv2.morphologyEx(often, cv2.MORPH_CLOSE, np.ones((7, 7))).astype(np.uint8)
    guess = cv2.inpaint(usual, covered, 3, cv2.INPAINT_TELEA)
    nearest = np.stack([cv2.absdiff(first, guess).max(2) for first in firsts]).argmin(0)
    return np.take_along_axis(firsts, nearest[None, ..., None], axis=0)[0]


def _edges(frame: Array) -> Array:
    return cv2.morphologyEx(frame, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(2).astype(float)


def differing(frame: Array, before: Array) -> Array:
    return (cv2.absdiff(frame, before).max(2) > CHANGE).astype(np.float32)


def grown(mask: Array) -> Array:
    return cv2.dilate(mask.astype(np.float32), np.ones((3, 3)))
