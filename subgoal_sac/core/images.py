"""The one way in which live, demo and generated frames change size."""

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError

FLIPS = ("none", "vertical", "horizontal", "both")


def resize(frames: Array, height: int, width: int) -> Array:
    """`[n, any, any, channels]` to `[n, height, width, channels]`."""
    if frames.shape[1:3] == (height, width):
        return frames
    method = cv2.INTER_AREA if frames.shape[1] > height else cv2.INTER_LINEAR
    return np.stack([cv2.resize(frame, (width, height), interpolation=method) for frame in frames])


def thinned(frames: Array) -> Array:
    """`[frames, dim]`: a quarter as high and wide, and blurred, for comparing frames."""
    small = resize(frames.astype(np.float32), frames.shape[1] // 4, frames.shape[2] // 4)
    return np.stack([cv2.GaussianBlur(frame, (0, 0), 0.5).ravel() for frame in small])


def square(frame: Array, size: int, fit: str = "crop") -> Array:
    """`crop` gives the middle: what a square camera with the same field of view would show."""
    height, width = frame.shape[:2]
    if fit == "crop":
        side = min(height, width)
        frame = frame[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
    elif fit == "pad":
        bars = [max(height, width) - length for length in (height, width)]
        frame = np.pad(frame, [*((bar // 2, bar - bar // 2) for bar in bars), (0, 0)])
    return resize(frame[None], size, size)[0]


def side_by_side(frame: Array, height: int, width: int, fit: str = "crop") -> Array:
    """One camera's frame of any shape, or a row of square views, at a learner's size."""
    if height == width:
        return square(frame, height, fit)
    if frame.shape[1] * height != frame.shape[0] * width:
        raise UserError(f"It takes frames with {width // height} square views side by side.")
    return resize(frame[None], height, width)[0]


def flip(frame: Array, way: str) -> Array:
    rows, columns = (-1 if way in (axis, "both") else 1 for axis in ("vertical", "horizontal"))
    return frame[::rows, ::columns]


def composed(first: str, second: str) -> str:
    """Flips compose as the bits of their places in the list do."""
    return FLIPS[FLIPS.index(first) ^ FLIPS.index(second)]
