"""The part of a demo's frame that is kept, and whether the motion lies in it."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.keyframes import NOISE_LEVEL

CENTER, WHOLE = "center", "none"
WATCHED_SIDE = 96  # motion is followed at about this many pixels
MAX_LOST_SHARE = 1 / 3
GRIDS = ((1, 2), (1, 3), (1, 4), (2, 1), (3, 1), (2, 2), (2, 3))  # rows and columns of cameras
MIN_PANEL_ASPECT, MAX_PANEL_ASPECT = 0.95, 1.8

Box = tuple[int, int, int, int]  # left, top, width and height, in pixels


def box(crop: str, height: int, width: int) -> Box:
    if crop == WHOLE:
        return 0, 0, width, height
    if crop == CENTER:
        side = min(height, width)
        return (width - side) // 2, (height - side) // 2, side, side
    left, top, across, down = map(int, crop.split(","))
    if left + across > width or top + down > height:
        raise ValueError(f"demos.crop={crop} reaches outside its {width}x{height} frames")
    return left, top, across, down


def panels(height: int, width: int, fit: str) -> list[str]:
    """The crop for each camera, in each way that the frame may be a grid of cameras."""
    crops = []
    for rows, columns in GRIDS:
        down, across = height // rows, width // columns
        if MIN_PANEL_ASPECT <= across / max(down, 1) <= MAX_PANEL_ASPECT:
            left, top, *sides = box(CENTER if fit == "crop" else WHOLE, down, across)
            corners = product(range(top, rows * down, down), range(left, columns * across, across))
            crops += [",".join(map(str, (x, y, *sides))) for y, x in corners]
    return crops


def within_bars(frames: Sequence[Array], fit: str) -> list[str]:
    """The crops inside a border of the corner's colour: close, and with opposite bars alike."""
    height, width = frames[0].shape[:2]
    corner = frames[0][0, 0].astype(int)
    shown = np.any([np.abs(frame - corner).max(axis=2) > 2 * NOISE_LEVEL for frame in frames], 0)
    if not shown.any():
        return []
    # A codec smears the picture's edge into the bars, but only in places.
    lines = (shown.mean(axis) > shown.mean(axis).max() / 4 for axis in (0, 1))
    bars = np.array([(line.argmax(), line[::-1].argmax()) for line in lines])
    crops = []
    for (left, right), (top, bottom) in bars, bars.min(axis=1, keepdims=True).repeat(2, 1):
        inner = height - top - bottom, width - left - right
        x, y, *sides = box(CENTER if fit == "crop" else WHOLE, *inner)
        crops += [",".join(map(str, (left + x, top + y, *sides)))] * (inner != (height, width))
    return crops


def cut(frame: Array, crop: str, fit: str) -> Array:
    """A live camera that pads or stretches keeps its whole frame, so `center` then does too."""
    if fit != "crop" and crop == CENTER:
        return frame
    left, top, width, height = box(crop, *frame.shape[:2])
    return frame[top : top + height, left : left + width]


class Motion:
    """Counts how often each place in a camera's whole frame changes."""

    def __init__(self, first: Array) -> None:
        self._shape = first.shape
        self._stride = max(1, min(first.shape[:2]) // WATCHED_SIDE)
        self._settled = self._thinned(first)
        self._changes = np.zeros(self._settled.shape[:2])

    def add(self, frame: Array) -> None:
        if frame.shape == self._shape:
            small = self._thinned(frame)
            # Against each place's last change, not the last frame, or slow motion would not show.
            changed = cv2.absdiff(small, self._settled).max(axis=2) > 2 * NOISE_LEVEL
            self._settled[changed] = small[changed]
            self._changes += changed

    def lost_share(self, crop: str) -> float:
        left, top, width, height = (n // self._stride for n in box(crop, *self._shape[:2]))
        total = self._changes.sum()
        kept = self._changes[top : top + height + 1, left : left + width + 1].sum()
        return 1 - kept / total if total else 0.0

    def best_crop(self) -> str:
        """The largest square, centred on the motion; or the whole frame, if that loses too much."""
        height, width = self._shape[:2]
        side = min(height, width)
        middle = np.average(
            np.indices(self._changes.shape).reshape(2, -1), 1, self._changes.ravel()
        )
        top, left = np.clip(middle * self._stride - side / 2, 0, [height - side, width - side])
        crop = f"{left:.0f},{top:.0f},{side},{side}"
        return crop if self.lost_share(crop) <= MAX_LOST_SHARE else WHOLE

    def _thinned(self, frame: Array) -> Array:
        return frame[:: self._stride, :: self._stride].copy()
