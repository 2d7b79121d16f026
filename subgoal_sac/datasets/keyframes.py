"""Which frames of an episode become subgoals."""

import cv2
import numpy as np

from subgoal_sac.records import Array

NOISE_LEVEL = 16  # of 255; smaller changes of a pixel are not motion


def without_idling(frames: Array) -> Array:
    """Drops frames in which nothing has moved, so that a pause yields no repeated keyframes."""
    kept = [frames[0]]
    for frame in frames[1:]:
        if cv2.absdiff(frame, kept[-1]).max() > NOISE_LEVEL:
            kept.append(frame)
    return np.stack(kept)


def keyframes(sequence: Array, count: int) -> Array:
    """`count` evenly spaced items, the first and last among them."""
    return sequence[np.linspace(0, len(sequence) - 1, count).round().astype(int)]
