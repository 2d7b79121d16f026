"""Stores a checkpoint's large arrays compressed, without loss."""

import zlib
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from subgoal_sac.core.arrays import Array

PACKED = "$zlib"
LEAST_BYTES = 16_384
FASTEST = 1


def packed(value: Any) -> Any:
    """Frames are stored as their change from the one before, which a fixed camera keeps small.

    Floats are left as they are, since replay would take seconds to shrink by a fifth.
    """
    if isinstance(value, dict):
        return {key: packed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [packed(item) for item in value]
    if isinstance(value, torch.Tensor):  # A view would save all of the storage that it is part of.
        return value.clone() if value.untyped_storage().nbytes() > value.nbytes else value
    if not isinstance(value, np.ndarray) or value.itemsize > 1 or value.nbytes < LEAST_BYTES:
        return value
    changes = value.copy()
    if _is_video(value):
        frames = changes.reshape(-1, *value.shape[-3:])
        frames[1:] = np.diff(frames, axis=0)  # It wraps round, and so does the sum that undoes it.
    data = np.frombuffer(bytearray(zlib.compress(changes.tobytes(), FASTEST)), np.uint8)
    return {PACKED: data, "shape": list(value.shape), "dtype": value.dtype.str}


def unpacked(value: Any) -> Any:
    """With tensors in place of the packed arrays, as all others come back from a file."""
    if isinstance(value, list):
        return [unpacked(item) for item in value]
    if not isinstance(value, dict):
        return value
    if PACKED not in value:
        return {key: unpacked(item) for key, item in value.items()}
    data = bytearray(zlib.decompress(value[PACKED].numpy()))
    array = np.frombuffer(data, value["dtype"]).reshape(value["shape"])
    if _is_video(array):
        frames = array.reshape(-1, *array.shape[-3:])
        for before, frame in pairwise(frames):
            frame += before
    return torch.from_numpy(array)


def _is_video(array: Array) -> bool:
    return array.dtype == np.uint8 and array.ndim > 3
