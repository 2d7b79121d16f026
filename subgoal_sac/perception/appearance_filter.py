"""Makes videos look like the live camera's frames."""

from typing import NamedTuple

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.regression import ridge

# Set by the error of the labels on videos from Meta-World's stock renderer, in H.264.
UNCHANGED = 20  # of 255; nearer to the usual first frame, a pixel still shows what that does
RIDGE = 1e-3  # for each pixel


class Appearance(NamedTuple):
    """A tone curve and a sharpening for each colour, which hold wherever the robot goes, and what
    they leave over.

    An offset for each pixel would not do alone. It would stay behind as a ghost of the robot's
    first pose, and would shade the robot as it does the scenery.
    """

    weights: Array  # [3, terms]
    usual: Array  # the videos' median first frame
    leftover: Array  # [height, width, 3] such as shadows that only one of the two has

    def as_live(self, frames: Array) -> Array:
        """`[..., height, width, 3]`, as the live camera would show them."""
        flat = frames.reshape(-1, *frames.shape[-3:])
        live = np.empty_like(flat)
        for index, frame in enumerate(flat):
            found = _filtered(frame, self.weights) - self.leftover * _unchanged(frame, self.usual)
            live[index] = found.round().clip(0, 255)
        return live.reshape(frames.shape)


def as_live(frames: Array, appearance: Appearance | None) -> Array:
    """Our own recordings have no `appearance`, since they already look like the live camera's."""
    return appearance.as_live(frames) if appearance else frames


def fit_appearance(recorded: Array, offset: Array) -> Appearance:
    """From the videos' first frames, and by how much those differ from the live ones."""
    usual = np.median(recorded, axis=0).astype(np.float32)
    terms = _terms(usual).reshape(-1, 3, 5).swapaxes(0, 1).astype(float)
    pairs = zip(terms, -offset.reshape(-1, 3, 1).swapaxes(0, 1), strict=True)
    # Where objects come and go, the offset still holds some of the luck of the starts.
    steady = np.stack([_unchanged(x, usual) for x in recorded]).min(0)
    trust = cv2.erode(steady, np.ones((9, 9))).reshape(-1, 1)
    weights = np.array([ridge(x, y, RIDGE * len(x), trust)[:, 0] for x, y in pairs], "f4")
    leftover = _filtered(usual, weights) - usual + offset
    return Appearance(weights, usual, leftover.astype(np.float32))


def _filtered(frame: Array, weights: Array) -> Array:
    return frame + np.einsum("hwct,ct->hwc", _terms(frame), weights)


def _terms(frame: Array) -> Array:
    """No colour depends on another, so one that the first frames lack is not stained."""
    level = frame.astype(np.float32) / 128 - 1
    edges = [level - cv2.GaussianBlur(level, (0, 0), blur) for blur in (0.6, 1.5)]
    return np.stack([np.ones_like(level), level, level**2, *(4 * each for each in edges)], axis=-1)


def _unchanged(frame: Array, usual: Array) -> Array:
    """`[height, width, 1]` from 0 to 1."""
    change = cv2.GaussianBlur(np.abs(frame - usual), (0, 0), 0.7).max(2, keepdims=True)
    return np.exp(-np.square(change / UNCHANGED))
