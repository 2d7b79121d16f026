"""Finds out whether the demos do a task in two modes, whose mean would be neither."""

import numpy as np

from subgoal_sac.core.arrays import Array

# Set so that paths which vary smoothly are never split, as a test checks.
LEAST_DEMOS = 4  # of each mode
LEAST_SHARE = 0.2
SEPARATION = 3.0  # the gap between the modes, over the spread within them
LEAST_GAP = 2.0  # in agent steps, where the modes are furthest apart


def find_modes(paths: Array) -> Array:
    """0 or 1 for each of aligned `[demos, time, dim]`, in agent steps. The first demo's is 0."""
    count, along = len(paths), np.linspace(0, 1, paths.shape[1])[:, None]
    least = max(LEAST_DEMOS, round(LEAST_SHARE * count))
    if count < 2 * least:
        return np.zeros(count, int)
    # Where a path begins and ends is the start's doing. A mode is how it bends between those.
    bends = paths - (1 - along) * paths[:, :1] - along * paths[:, -1:]
    sides = np.linalg.svd((bends - bends.mean(0)).reshape(count, -1), full_matrices=False)[0][:, 0]
    ranked = np.sort(sides)
    split = least + np.diff(ranked)[least - 1 : count - least].argmax()
    modes = sides >= ranked[split]
    spread = np.sqrt((split * ranked[:split].var() + modes.sum() * ranked[split:].var()) / count)
    if ranked[split] - ranked[split - 1] <= SEPARATION * spread:
        return np.zeros(count, int)
    gap = np.linalg.norm(bends[modes].mean(0) - bends[~modes].mean(0), axis=1).max()
    return (modes != modes[0]) * int(gap > LEAST_GAP)
