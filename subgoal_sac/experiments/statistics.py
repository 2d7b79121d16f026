"""Success across runs, with 95% bootstrap intervals over seeds."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from subgoal_sac.experiments.results import SUCCESS, Group
from subgoal_sac.records import Array

RESAMPLES = 2000
MAX_POINTS = 200


@dataclass(frozen=True)
class Curve:
    positions: Array
    centre: Array
    low: Array
    high: Array


def summarise(group: Group, axis: int, statistic: str) -> Curve:
    """Along steps or seconds. A run is interpolated between its evaluations, and never beyond."""
    first = max(run.curve[0, axis] for run in group.runs)
    last = min(run.curve[-1, axis] for run in group.runs)
    positions = np.unique(np.concatenate([run.curve[:, axis] for run in group.runs]))
    positions = positions[(first <= positions) & (positions <= last)]
    if len(positions) > MAX_POINTS:
        positions = np.linspace(first, last, MAX_POINTS)
    values = np.stack([np.interp(positions, *run.curve.T[[axis, SUCCESS]]) for run in group.runs])
    return Curve(positions, *interval(values, [run.task for run in group.runs], statistic))


def interval(values: Array, tasks: list[str], statistic: str) -> tuple[Array, Array, Array]:
    """The statistic of `[runs, points]` and its bounds, with seeds resampled within each task."""
    strata = [np.flatnonzero(np.array(tasks) == task) for task in sorted(set(tasks))]

    def centre(seeds_by_task: list[Array]) -> Array:
        if statistic == "iqm":  # over all runs, as is usual
            return stats.trim_mean(values[np.concatenate(seeds_by_task)], 0.25)
        return np.mean([values[rows].mean(axis=0) for rows in seeds_by_task], axis=0)

    rng = np.random.default_rng(0)
    draws = [centre([rng.choice(rows, len(rows)) for rows in strata]) for _ in range(RESAMPLES)]
    low, high = np.percentile(draws, [2.5, 97.5], axis=0)
    return centre(strata), low, high
