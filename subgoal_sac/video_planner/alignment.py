"""The demos' paths on one timeline, and the moments on it that become keyframes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist

from subgoal_sac.core.arrays import Array, interpolate

# Set by looking at the aligned labels of the tasks that the method was tuned on.
FINENESS = 2  # points of a demo for each point of the timeline, while they are aligned
PLACE_WEIGHT = 0.08  # demos differ in where they go, and agree in how they move
WARP_COST = 0.02
ALIGNMENTS = 2


class Aligned(NamedTuple):
    paths: Array  # [demos, length, proprio]
    frames: Array  # [demos, length] where in each demo each moment lies, in frames


def stretch(paths: Sequence[Array], length: int) -> Aligned:
    """For demos that have no course in common: each at an even pace."""
    frames = np.stack([np.linspace(0, len(path) - 1, length) for path in paths])
    return Aligned(np.stack(list(map(interpolate, paths, frames))), frames)


def align(paths: Sequence[Array], length: int, scale: Array) -> Aligned:
    """Dynamic time warping onto the mean path. The videos' frame rate does not matter."""
    count = FINENESS * length
    times = [np.linspace(0, len(path) - 1, count) for path in paths]
    even = [interpolate(_smooth(path, length), at) for path, at in zip(paths, times, strict=True)]
    shapes = np.stack([_shape(path / scale) for path in even])
    flat = shapes.reshape(len(shapes), -1)
    reference = shapes[cdist(flat, flat).sum(1).argmin()]
    for _ in range(ALIGNMENTS):
        matches = _warps(np.stack([cdist(reference, shape) for shape in shapes]))
        # The timeline keeps the demos' mean pace, not that of the one that it began as.
        usual = np.maximum.accumulate(matches.mean(0)) + 1e-6 * np.arange(count)
        matches = np.stack([np.interp(np.arange(count), usual, match) for match in matches])
        reference = np.mean(
            [interpolate(*pair) for pair in zip(shapes, matches, strict=True)], axis=0
        )
    picks = interpolate(matches.T, np.linspace(0, count - 1, length)).T
    frames = [np.interp(row, np.arange(count), at) for row, at in zip(picks, times, strict=True)]
    aligned = [interpolate(*pair) for pair in zip(even, picks, strict=True)]
    return Aligned(np.stack(aligned), np.array(frames))


def corners(path: Array, count: int) -> Array:
    """`count` moments, the ends among them: greedily, those that straight lines miss most."""
    if count >= len(path):
        return np.linspace(0, len(path) - 1, count).round().astype(int)
    chosen, time = [0, len(path) - 1], np.arange(len(path))
    while len(chosen) < count:
        straight = interpolate(path[chosen], np.interp(time, chosen, np.arange(len(chosen))))
        missed = np.linalg.norm(straight - path, axis=1)
        missed[chosen] = -1
        chosen = sorted([*chosen, int(missed.argmax())])
    return np.array(chosen)


def _smooth(path: Array, length: int) -> Array:
    """Averages the labels' noise away where a video has more frames than the timeline needs."""
    spread = 0.5 * len(path) / length
    padding = int(4 * spread) + 1  # an odd reflection keeps the ends, and the motion at them
    padded = np.pad(path, [(padding, padding), (0, 0)], mode="reflect", reflect_type="odd")
    return gaussian_filter1d(padded, spread, axis=0)[padding:-padding]


def _shape(path: Array) -> Array:
    motion = gaussian_filter1d(np.gradient(path, axis=0), FINENESS / 2, axis=0)
    return np.c_[FINENESS * motion, PLACE_WEIGHT * path]


def _warps(costs: Array) -> Array:
    """For `[demos, reference time, demo time]`: the demo time that matches each reference time."""
    demos, rows, columns = costs.shape
    total = np.full((demos, rows + 1, columns + 1), np.inf)
    total[:, 0, 0] = 0
    for diagonal in range(2, rows + columns + 1):  # its cells do not depend on each other
        i = np.arange(max(1, diagonal - columns), min(rows, diagonal - 1) + 1)
        j = diagonal - i
        warped = np.minimum(total[:, i - 1, j], total[:, i, j - 1]) + WARP_COST
        total[:, i, j] = costs[:, i - 1, j - 1] + np.minimum(total[:, i - 1, j - 1], warped)
    matches = np.stack([_backtrack(each) for each in total])
    matches[:, 0], matches[:, -1] = 0, columns - 1
    return matches


def _backtrack(total: Array) -> Array:
    i, j = total.shape[0] - 1, total.shape[1] - 1
    sums, counts = np.zeros((2, i))
    while i and j:
        sums[i - 1] += j - 1
        counts[i - 1] += 1
        _, i, j = min(
            (total[i - 1, j - 1], i - 1, j - 1),
            (total[i - 1, j] + WARP_COST, i - 1, j),
            (total[i, j - 1] + WARP_COST, i, j - 1),
        )
    return sums / counts
