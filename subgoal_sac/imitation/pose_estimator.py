"""Reads the robot's pose off a frame, having learned it from the robot's own episodes."""

import cv2
import numpy as np
import torch
from torch import Tensor

from subgoal_sac.core.records import Array

THUMBNAIL = 32  # pixels high
BLUR = 0.6  # in its pixels
WIDTH = 0.7  # of the kernel, as a share of the frames' mean squared distance from their mean
RIDGE = 7e-4


def thumbnails(frames: Array) -> Array:
    """`[frames, dim]`. Blurred, so that they change smoothly with the pose."""
    size = THUMBNAIL * frames.shape[2] // frames.shape[1], THUMBNAIL
    spread = BLUR * frames.shape[1] / THUMBNAIL
    blurred = (cv2.GaussianBlur(frame.astype(np.float32), (0, 0), spread) for frame in frames)
    small = [cv2.resize(frame, size, interpolation=cv2.INTER_AREA).ravel() for frame in blurred]
    return np.stack(small).astype(np.float16)


class PoseEstimator:
    """Kernel ridge regression on pixels, which keep the fine position that features discard."""

    def __init__(self, seen: Array, poses: Array) -> None:
        """`seen` holds the thumbnail for each row of `poses` `[frames, proprio]`."""
        inputs = torch.from_numpy(seen).float()
        self._centre = inputs.mean(0)
        self._unit = (2 * WIDTH * inputs.var(0, correction=0).sum()).sqrt().clamp(min=1e-3)
        self._inputs = (inputs - self._centre) / self._unit
        targets = torch.from_numpy(poses).float()
        self._mean = targets.mean(0)
        kernel = self._kernel(self._inputs)
        kernel.diagonal().add_(RIDGE)
        self._factor = torch.linalg.cholesky(kernel)
        self._weights = torch.cholesky_solve(targets - self._mean, self._factor)

    def __call__(self, seen: Array) -> Array:
        return (self._likeness(seen) @ self._weights + self._mean).double().numpy()

    def novelty(self, seen: Array) -> Array:
        """`[frames]` from 0 to 1: the share of the prior's spread that the data leaves at each."""
        known = torch.linalg.solve_triangular(self._factor, self._likeness(seen).T, upper=False)
        return (1 - known.square().sum(0)).clamp(min=0).sqrt().numpy()

    def _likeness(self, seen: Array) -> Tensor:
        return self._kernel((torch.from_numpy(seen).float() - self._centre) / self._unit)

    def _kernel(self, inputs: Tensor) -> Tensor:
        exponent = 2 * inputs @ self._inputs.T - self._inputs.square().sum(1)
        return exponent.sub_(inputs.square().sum(1, keepdim=True)).exp_()
