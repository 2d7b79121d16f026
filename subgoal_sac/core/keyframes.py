"""Which frames of an episode become subgoals."""

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array

NOISE_LEVEL = 16  # of 255; smaller changes of a pixel are not motion


def moving(frames: Array) -> Array:
    """Indices of the frames in which something has moved. A pause would repeat keyframes."""
    kept = [0]
    for index in range(1, len(frames)):
        if cv2.absdiff(frames[index], frames[kept[-1]]).max() > NOISE_LEVEL:
            kept.append(index)
    return np.array(kept)


def alike(*pictures: Array) -> bool:
    return len(moving(np.stack(pictures))) == 1


def keyframes(sequence: Array, count: int) -> Array:
    """`count` evenly spaced items, the first and last among them."""
    return sequence[np.linspace(0, len(sequence) - 1, count).round().astype(int)]
