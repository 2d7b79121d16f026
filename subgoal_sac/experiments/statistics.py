"""Success across runs, with 95% bootstrap intervals over seeds."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from subgoal_sac.experiments.results import SUCCESS, Group
from subgoal_sac.records import Array

RESAMPLES = 2000
MAX_POINTS = 200
TRIMMED = {"mean": 0.0, "iqm": 0.25}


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
    rng, cut = np.random.default_rng(0), TRIMMED[statistic]
    strata = [np.flatnonzero(np.array(tasks) == task) for task in sorted(set(tasks))]
    picks = np.hstack([rng.choice(rows, (RESAMPLES, len(rows))) for rows in strata])
    resampled = np.stack([stats.trim_mean(values[rows], cut) for rows in picks])
    low, high = np.percentile(resampled, [2.5, 97.5], axis=0)
    return stats.trim_mean(values, cut), low, high
