"""Tells which arrays hold frames by their shape and type, and turns their rows into RGB bytes."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.datasets.readers import media
from subgoal_sac.datasets.sources import check_size

MIN_SIDE = 8  # smaller matrices are poses
BLOCK_BYTES = 2**26
MAGIC = (b"\xff\xd8\xff", b"\x89PNG")
RANGES = ((0, 1), (-1, 1), (0, 255))
SLACK = 0.1  # resizing overshoots a range a little

Stored = Any  # an array of h5py or zarr, which reads only the rows that are asked for


def channels(array: Stored) -> int:
    """3 for colour frames, 1 for grey ones, and 0 for anything else."""
    if _is_packed(array):
        return 3
    shape = _frame_shape(array.shape[1:])
    if array.dtype.kind not in "uif" or not shape:
        return 0
    if shape[2] == 1 and array.dtype != np.uint8:  # depth
        return 0
    check_size(*shape[:2])
    return min(shape[2], 3)


def frames(array: Stored, rows: range) -> Iterator[Array]:
    """`[height, width, 3]` uint8, whatever the stored order of axes and range of values."""
    if _is_packed(array):
        yield from (media.picture(io.BytesIO(packed(array, row))) for row in rows)
        return
    low, high = _value_range(array, rows)
    # A compressed chunk spans frames, so reading them singly would unpack it again and again.
    step = max(1, BLOCK_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))
    for first in rows[::step]:
        for frame in map(_colours, array[first : min(first + step, rows.stop)]):
            if frame.dtype != np.uint8:
                scaled = (frame.astype(np.float32) - low) * (255 / (high - low))
                frame = scaled.round().clip(0, 255).astype(np.uint8)
            yield frame


def packed(array: Stored, row: int) -> bytes:
    """A row that holds a JPEG or a PNG file, perhaps padded with zeros."""
    cell = array[row : row + 1][0]
    return cell.encode() if isinstance(cell, str) else bytes(cell)


def _is_packed(array: Stored) -> bool:
    strings = array.ndim == 1 and array.dtype.kind in "SOV"
    rows = array.ndim == 2 and array.dtype == np.uint8
    return (strings or rows) and array.shape[0] > 0 and packed(array, 0).startswith(MAGIC)


def _frame_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Height, width and channels of a row with channels first, last or absent; or nothing."""
    sides = [side for side in shape if side != 1]
    if len(sides) == 2:
        sides.append(1)
    elif len(sides) == 3 and sides[0] in (3, 4):
        sides = [*sides[1:], sides[0]]
    is_frame = len(sides) == 3 and sides[2] in (1, 3, 4) and min(sides[:2]) >= MIN_SIDE
    return tuple(sides) if is_frame else ()


def _colours(row: Array) -> Array:
    frame = row.squeeze()
    if frame.ndim == 2:
        return np.dstack([frame] * 3)
    return (frame.transpose(1, 2, 0) if len(frame) < MIN_SIDE else frame)[..., :3]


def _value_range(array: Stored, rows: range) -> tuple[int, int]:
    if array.dtype == np.uint8:
        return RANGES[-1]
    sample = np.stack([_colours(array[rows[at]]) for at in (0, len(rows) // 2, -1)])
    least, most = float(sample.min()), float(sample.max())
    for low, high in RANGES:
        if low - SLACK <= least and most <= high + SLACK:
            return low, high
    raise ValueError(
        f"its pixels run from {least:.3g} to {most:.3g}, not within 0 to 1, -1 to 1 or 0 to 255"
    )
