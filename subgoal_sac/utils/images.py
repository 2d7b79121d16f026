"""The one way in which live, demo and generated frames change size."""

import cv2
import numpy as np

from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Array

FLIPS = ("none", "vertical", "horizontal", "both")


def resize(frames: Array, height: int, width: int) -> Array:
    """`[n, any, any, channels]` to `[n, height, width, channels]`."""
    if frames.shape[1:3] == (height, width):
        return frames
    method = cv2.INTER_AREA if frames.shape[1] > height else cv2.INTER_LINEAR
    return np.stack([cv2.resize(frame, (width, height), interpolation=method) for frame in frames])


def square(frame: Array, size: int) -> Array:
    """The middle of a frame: what a square camera with the same field of view would show."""
    side = min(frame.shape[:2])
    top, left = ((length - side) // 2 for length in frame.shape[:2])
    return resize(frame[None, top : top + side, left : left + side], size, size)[0]


def side_by_side(frame: Array, height: int, width: int) -> Array:
    """One camera's frame of any shape, or a row of square views, at a learner's size."""
    if height == width:
        return square(frame, height)
    if frame.shape[1] * height != frame.shape[0] * width:
        raise UserError(f"It takes frames with {width // height} square views side by side.")
    return resize(frame[None], height, width)[0]


def flip(frame: Array, way: str) -> Array:
    rows, columns = (-1 if way in (axis, "both") else 1 for axis in ("vertical", "horizontal"))
    return frame[::rows, ::columns]
