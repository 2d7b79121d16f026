"""Finds out whether the demos do a task in two ways, whose mean would be neither."""

import numpy as np

from subgoal_sac.core.records import Array

LEAST_DEMOS = 4  # of each way
LEAST_SHARE = 0.2
SEPARATION = 3.0  # the gap between the ways, over the spread within them
LEAST_GAP = 2.0  # in agent steps, where the ways are furthest apart


def find_modes(paths: Array) -> Array:
    """0 or 1 for each of aligned `[demos, time, dim]`, in agent steps. The first demo's is 0."""
    count, along = len(paths), np.linspace(0, 1, paths.shape[1])[:, None]
    least = max(LEAST_DEMOS, round(LEAST_SHARE * count))
    if count < 2 * least:
        return np.zeros(count, int)
    # Where a path begins and ends is the start's doing. A way is how it bends between those.
    bends = paths - (1 - along) * paths[:, :1] - along * paths[:, -1:]
    sides = np.linalg.svd((bends - bends.mean(0)).reshape(count, -1), full_matrices=False)[0][:, 0]
    ranked = np.sort(sides)
    split = least + np.diff(ranked)[least - 1 : count - least].argmax()
    ways = sides >= ranked[split]
    spread = np.sqrt((split * ranked[:split].var() + ways.sum() * ranked[split:].var()) / count)
    if ranked[split] - ranked[split - 1] <= SEPARATION * spread:
        return np.zeros(count, int)
    gap = np.linalg.norm(bends[ways].mean(0) - bends[~ways].mean(0), axis=1).max()
    return (ways != ways[0]) * int(gap > LEAST_GAP)
