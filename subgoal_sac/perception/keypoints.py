"""Finds a scene's objects in the frozen encoder's maps, as keypoints with a confidence."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from subgoal_sac.core.arrays import Array, interpolate
from subgoal_sac.core.plans import is_visible

WINDOW = 6.0  # percent of the frame's height round a peak; further off, a response is another's
# A heatmap is as sharp as one cell. Read this much softer, it places a keypoint between cells.
SOFTNESS = 0.4


class Detector(Protocol):
    @property
    def on_objects(self) -> Array: ...

    def __call__(self, fine: Array, coarse: Array) -> tuple[Array, Array]: ...

    def _asdict(self) -> dict[str, Any]: ...


class KeypointDetector(NamedTuple):
    """Two 1x1 convolutions, and a soft-argmax round each heatmap's peak."""

    fine: Array  # [fine channels, width]
    coarse: Array  # [coarse channels, width]; no rows if the encoder has no such map
    bias: Array  # [width]
    heads: Array  # [width, keypoints]
    head_bias: Array  # [keypoints]
    on_objects: Array  # [keypoints] false for one that found the robot, or nothing

    def __call__(self, fine: Array, coarse: Array) -> tuple[Array, Array]:
        """One frame's maps `[height, width, channels]` to positions, and their confidence."""
        height, width = fine.shape[:2]
        hidden = fine.reshape(height * width, -1) @ self.fine + self.bias
        if len(self.coarse):
            hidden += _enlarged(coarse @ self.coarse, height, width).reshape(hidden.shape)
        logits = self.heads.T @ np.maximum(hidden, 0, out=hidden).T
        cells, inside = window_cells(logits.argmax(1), height, width)
        top = logits.max(1)
        below = np.take_along_axis(logits, cells, 1) - top[:, None]
        weights = inside * np.exp(SOFTNESS * below)
        weights /= weights.sum(1, keepdims=True)
        positions = np.einsum("kc,kcd->kd", weights, cell_centres(height, width)[cells])
        mass = top + self.head_bias + np.log((inside * np.exp(below)).sum(1))
        return positions * self.on_objects[:, None], (1 + np.tanh(mass / 2)) / 2 * self.on_objects


def window_cells(peaks: Array, height: int, width: int) -> tuple[Array, Array]:
    """`[..., window]`: the cells round each peak, and whether each is inside the map."""
    down, across = _window(height)
    rows, columns = peaks[..., None] // width + down, peaks[..., None] % width + across
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return np.where(inside, rows * width + columns, peaks[..., None]), inside


@cache
def cell_centres(height: int, width: int) -> Array:
    """`[cells, 2]`: across and down, in percent of the height."""
    rows, columns = np.divmod(np.arange(height * width), width)
    return ((np.c_[columns, rows] + 0.5) * 100 / height).astype(np.float32)


def _enlarged(coarse: Array, height: int, width: int) -> Array:
    """Bilinear. With steps between its cells, a keypoint would jump as it crossed one."""
    rows = np.tensordot(_stretch(len(coarse), height), coarse, 1)
    return _stretch(coarse.shape[1], width) @ rows


@cache
def _stretch(old: int, new: int) -> Array:
    return interpolate(np.eye(old), (np.arange(new) + 0.5) * old / new - 0.5).astype(np.float32)


@cache
def _window(height: int) -> Array:
    radius = WINDOW * height / 100
    offsets = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
    return offsets[:, np.hypot(*offsets) <= radius]


def keypoint_track(detector: Detector, maps: Iterable[tuple[Array, Array]]) -> Array:
    """`[time, keypoints, 2]` through a video. NaN where one is hidden, once it has been seen."""
    positions, confidence = map(np.stack, zip(*(detector(*each) for each in maps), strict=True))
    visible = is_visible(confidence)
    track = np.where(visible[..., None], positions, np.nan)
    for keypoint, seen in enumerate(visible.T):
        if (times := np.flatnonzero(seen)).size:
            # A median of three sightings takes out a single false one.
            padded = np.pad(positions[times, keypoint], [(1, 1), (0, 0)], mode="edge")
            track[times, keypoint] = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
            track[: times[0], keypoint] = track[times[0], keypoint]
    return track
