"""Small, blurred pictures, which change smoothly with the robot's pose."""

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array

ROWS = 14
BLUR = 1.5  # in pixels of a picture that is twice as high


def thumbnails(frames: Array) -> Array:
    """`[frames, dim]`, of pictures or of maps."""
    size = 2 * ROWS * frames.shape[2] // frames.shape[1], 2 * ROWS
    small = (cv2.resize(f.astype(np.float32), size, interpolation=cv2.INTER_AREA) for f in frames)
    blurred = [cv2.GaussianBlur(frame, (0, 0), BLUR)[::2, ::2].ravel() for frame in small]
    return np.stack(blurred).astype(np.float16)
