"""Methods against each other, over all their tasks: profiles and probabilities of improvement."""

from collections.abc import Sequence
from typing import NamedTuple

from subgoal_sac.reports import statistics
from subgoal_sac.reports.results import ALL_TASKS, Group
from subgoal_sac.reports.statistics import Estimate, final_scores


class Improvement(NamedTuple):
    ours: Group
    theirs: Group
    estimate: Estimate


def complete(groups: Sequence[Group]) -> list[Group]:
    """All the runs of each method that has every task."""
    several = len({group.task for group in groups}) > 1
    return [group for group in groups if group.task == ALL_TASKS or not several]


def profiles(groups: Sequence[Group]) -> list[tuple[Group, Estimate]]:
    return [
        (group, statistics.performance_profile(list(final_scores(group).values())))
        for group in complete(groups)
    ]


def improvements(groups: Sequence[Group]) -> list[Improvement]:
    """How likely the first method is to beat each of the others."""
    methods = complete(groups)
    scores = [[seeds for _, seeds in sorted(final_scores(group).items())] for group in methods]
    return [
        Improvement(methods[0], group, statistics.probability_of_improvement(scores[0], theirs))
        for group, theirs in zip(methods[1:], scores[1:], strict=True)
    ]
