"""Reads the robot's pose off a frame, having learned it from the robot's own episodes."""

import cv2
import numpy as np
from scipy import linalg

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.regression import ridge

# Set by the reader's error on the robot's own held-out episodes.
THUMBNAIL = 14  # pixels high
BLUR = 1.5  # in pixels of a picture that is twice as high
WIDTH = 0.7  # of the kernel, as a share of the frames' mean squared distance from their mean
RIDGE = 2e-4
# Set by hand, and checked on PickPlaceCan's and Stack's demos.
TREND_RIDGE = 0.02  # for each frame
TREND_FROM = 0.15, 0.4  # the uncertainties between which the trend sets in
FAINT = 0.05  # of the usual motion in a thumbnail; with less, its moments fade to zero


def thumbnails(frames: Array) -> Array:
    """`[frames, dim]`. Blurred, so that they change smoothly with the pose."""
    size = 2 * THUMBNAIL * frames.shape[2] // frames.shape[1], 2 * THUMBNAIL
    small = (cv2.resize(f.astype(np.float32), size, interpolation=cv2.INTER_AREA) for f in frames)
    blurred = [cv2.GaussianBlur(frame, (0, 0), BLUR)[::2, ::2].ravel() for frame in small]
    return np.stack(blurred).astype(np.float16)


class PoseEstimator:
    """Gaussian-process regression from thumbnails to poses."""

    def __init__(self, seen: Array, poses: Array) -> None:
        """`seen` holds the thumbnail for each row of `poses` `[frames, proprio]`."""
        inputs = seen.astype(np.float32)
        self._centre, self._mean = inputs.mean(0), poses.mean(0, np.float32)
        inputs -= self._centre
        self._inputs, self._squares = inputs, np.einsum("ij,ij->i", inputs, inputs)
        self._width = max(2 * WIDTH * float(self._squares.mean()), 1e-6)
        kernel = self._kernel(inputs)
        np.fill_diagonal(kernel, 1 + RIDGE)
        self._factor = linalg.cholesky(kernel.T, lower=True, overwrite_a=True)
        targets = poses.astype(np.float32) - self._mean
        self._weights = linalg.cho_solve((self._factor, True), targets)

    def __call__(self, seen: Array) -> Array:
        return (self._kernel(seen - self._centre) @ self._weights + self._mean).astype(float)

    def uncertainty(self, seen: Array) -> Array:
        """`[frames]` from 0 to 1: the share of the prior's spread that the data leaves at each."""
        likeness = self._kernel(seen - self._centre)
        known = linalg.solve_triangular(self._factor, likeness.T, lower=True)
        return np.sqrt((1 - np.square(known).sum(0)).clip(0))

    def _kernel(self, centred: Array) -> Array:
        exponent = centred @ self._inputs.T
        exponent -= self._squares / 2
        exponent -= np.einsum("ij,ij->i", centred, centred)[:, None] / 2
        exponent *= 2 / self._width
        return np.exp(exponent, out=exponent)


class ExtrapolatingEstimator:
    """The same with a linear trend, for thumbnails that show only what has moved.

    Far from its data, a Gaussian process falls back on the mean pose, and a robot that followed
    such labels would never get there. The trend, on where the motion lies, leads it on.
    """

    def __init__(self, seen: Array, poses: Array, channels: int, trending: slice) -> None:
        """Only the readings `trending` get a trend."""
        self._channels = channels
        self._faint = FAINT * self._motion(seen).sum((1, 2)).mean() + 1e-6
        moments = self._moments(seen)
        self._centre, penalties = moments.mean(0), TREND_RIDGE * len(seen) * moments.var(0) + 1e-6
        self._slopes = np.zeros((moments.shape[1], poses.shape[1]))
        self._slopes[:, trending] = ridge(moments - self._centre, poses[:, trending], penalties)
        self._process = PoseEstimator(seen, np.c_[poses, self._trend(seen)])
        self.uncertainty = self._process.uncertainty

    def __call__(self, seen: Array) -> Array:
        poses, explained = np.hsplit(self._process(seen), 2)
        # Among familiar frames, the trend would only add its own noise.
        share = np.interp(self.uncertainty(seen), TREND_FROM, (0, 1))
        return poses + share[:, None] * (self._trend(seen) - explained)

    def _trend(self, seen: Array) -> Array:
        return (self._moments(seen) - self._centre) @ self._slopes

    def _moments(self, seen: Array) -> Array:
        """`[frames, 5]`: the first and second moments of the motion's place."""
        motion = self._motion(seen)
        y, x = 2 * np.indices(motion.shape[1:]) / THUMBNAIL - 1
        sums = np.tensordot(motion, [x, y, x * x, y * y, x * y], ([1, 2], [1, 2]))
        return sums / (motion.sum((1, 2))[:, None] + self._faint)

    def _motion(self, seen: Array) -> Array:
        cells = seen.astype(np.float32).reshape(len(seen), THUMBNAIL, -1, self._channels)
        return np.linalg.norm(cells, axis=3)
