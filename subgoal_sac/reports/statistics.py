"""Success across runs, with 95% bootstrap intervals over seeds (Agarwal et al., 2021)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from subgoal_sac.core.arrays import Array
from subgoal_sac.reports.results import STEPS, SUCCESS, Group, ReportedRun

RESAMPLES = 2000
MAX_POINTS = 200
THRESHOLDS = np.arange(101) / 100  # not linspace, whose 0.35 is not the 0.35 of a score


class Estimate(NamedTuple):
    centre: Array
    low: Array  # NaN where there is no interval
    high: Array


@dataclass(frozen=True)
class Curve:
    positions: Array
    estimate: Estimate


def summarise(group: Group, axis: int, statistic: str) -> Curve:
    """Along steps or seconds. It ends with the first run that falls short of the others' length."""
    runs = group.runs
    longest = max(run.planned_steps for run in runs)
    short = [run.curve[-1, axis] for run in runs if run.length < longest and not run.solved]
    last = min(short) if short else max(run.curve[-1, axis] for run in runs)
    first = max(run.curve[0, axis] for run in runs)
    positions = np.unique(np.concatenate([run.curve[:, axis] for run in runs]))
    positions = positions[(first <= positions) & (positions <= last)]
    if len(positions) > MAX_POINTS:
        positions = np.linspace(first, last, MAX_POINTS)
    values = np.stack([np.interp(positions, *run.curve.T[[axis, SUCCESS]]) for run in runs])
    return Curve(positions, interval(values, [run.task for run in runs], statistic))


def final_rows(seeds: Sequence[ReportedRun]) -> Array:
    """`[seeds, 3]`: the evaluation of each seed of one task, at the length that all have."""
    length = min(run.length for run in seeds)
    steps = [run.steps if run.length == length else length for run in seeds]
    return np.array(
        [
            [np.interp(step, run.curve[:, STEPS], column) for column in run.curve.T]
            for run, step in zip(seeds, steps, strict=True)
        ]
    )


def final_scores(group: Group) -> dict[str, Array]:
    """Each seed's success rate in its last evaluation, by task."""
    return {task: final_rows(seeds)[:, SUCCESS] for task, seeds in group.by_task.items()}


def interval(values: Array, tasks: list[str], statistic: str) -> Estimate:
    """The statistic of `[runs, points]` and its bounds."""
    by_task = [values[np.array(tasks) == task].T for task in sorted(set(tasks))]
    return aggregate(by_task, statistic)


def aggregate(scores: Sequence[Array], statistic: str) -> Estimate:
    """The mean or the interquartile mean of `[..., seeds]` for each task."""

    def mean(*tasks: Array) -> Array:
        return np.mean([seeds.mean(axis=-1) for seeds in tasks], axis=0)

    def iqm(*tasks: Array) -> Array:  # over all runs, as is usual
        return stats.trim_mean(np.concatenate(tasks, axis=-1), 0.25, axis=-1)

    return _bootstrap(scores, iqm if statistic == "iqm" else mean)


def performance_profile(scores: Sequence[Array]) -> Estimate:
    """The share of runs that score above each of THRESHOLDS. Each task weighs the same."""
    return aggregate([(seeds > THRESHOLDS[:, None]).astype(float) for seeds in scores], "mean")


def probability_of_improvement(ours: Sequence[Array], theirs: Sequence[Array]) -> Estimate:
    """That one of our seeds beats one of theirs, on a task drawn at random. A tie counts half."""

    def probability(*both: Array) -> Array:
        pairs = zip(both[: len(ours)], both[len(ours) :], strict=True)
        signs = [np.sign(x[..., :, None] - y[..., None, :]).mean(axis=(-2, -1)) for x, y in pairs]
        return (1 + np.mean(signs, axis=0)) / 2

    return _bootstrap([*ours, *theirs], probability)


def _bootstrap(samples: Sequence[Array], statistic: Callable[..., Array]) -> Estimate:
    """Resamples the seeds, which lie along the last axis, within each sample."""
    centre = statistic(*samples)
    if min(sample.shape[-1] for sample in samples) < 2:  # one seed would pass for no spread
        return Estimate(centre, centre * np.nan, centre * np.nan)
    result = stats.bootstrap(
        samples,
        lambda *drawn, axis: statistic(*drawn),
        n_resamples=RESAMPLES,
        batch=200,
        axis=-1,
        method="percentile",
        rng=0,
    )
    return Estimate(centre, *result.confidence_interval)
