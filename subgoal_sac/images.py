"""The one way in which live, demo and generated frames change size."""

import cv2
import numpy as np

from subgoal_sac.records import Array


def resize(frames: Array, size: int) -> Array:
    """`[n, height, width, channels]` to `[n, size, size, channels]`."""
    if frames.shape[1:3] == (size, size):
        return frames
    method = cv2.INTER_AREA if min(frames.shape[1:3]) > size else cv2.INTER_LINEAR
    return np.stack([cv2.resize(frame, (size, size), interpolation=method) for frame in frames])
