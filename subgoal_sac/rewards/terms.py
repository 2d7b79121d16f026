"""The terms of the reward, before their weights. docs/method.md defines them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac.core import user_code
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Outcomes

STAYING = 0.25  # the weight that progress keeps once the task is solved


class Tracked(NamedTuple):
    """Each `[episodes, time + 1]`, for the frames of whole episodes."""

    passed: Array
    distance: Array
    progress: Array


def tracked(episode: Episode) -> Tracked:
    """As the agent's tracker followed it, and without the first axis."""
    rows = [[getattr(step.tracking, name) for step in episode.steps] for name in Tracked._fields]
    return Tracked(*map(np.array, rows))


def reward_terms(
    tracked: Tracked, subgoals: int, outcomes: Outcomes, discount: float
) -> dict[str, Array]:
    """Each `[episodes, time]`."""
    after, distance, progress = (part[:, 1:] for part in tracked)
    time = np.arange(after.shape[1])
    ends_solved = (time == outcomes.length[:, None] - 1) & (outcomes.success > 0)
    last_but_one = subgoals - 1
    # A subgoal that is passed again, on a new plan, is not paid again.
    hits = np.diff(np.maximum.accumulate(tracked.passed, axis=1).clip(max=last_but_one), axis=1)
    # An episode that the simulator ends on success is paid at once what staying solved would pay.
    # Otherwise the end would stop the pay, and hovering just short of it would earn more.
    ended = False if outcomes.terminated is None else outcomes.terminated[:, None]
    forever = (ends_solved & ended) / (1 - discount)
    # A solved step has made all the progress there is, however far from the plan it lies. It earns
    # more near the plan's end, or nothing would keep a robot from wandering off with its object.
    solved, staying = outcomes.success, 1 + STAYING * (1 + progress)
    earned = staying * solved + progress * (outcomes.duration - solved)
    return {
        "progress": np.where(forever, forever, earned),
        "success": np.maximum(solved, forever),
        "distance": -distance * outcomes.duration,
        "hit": hits * (outcomes.duration > 0),
        "finish": 1.0 * (ends_solved & (after >= last_but_one)),
        "shortcut": -1.0 * (ends_solved & (after + 1 < last_but_one)),
    }


def user_term(name: str) -> Callable[[dict[str, Any], Outcomes], Array]:
    """A term from `module:function`, which scores one whole episode at a time."""
    function = user_code.load_function(name)

    def term(episodes: dict[str, Any], outcomes: Outcomes) -> Array:
        values = np.zeros_like(outcomes.duration)
        for row, length in enumerate(outcomes.length):
            episode = {
                key: part[row, : length + (key != "actions")] for key, part in episodes.items()
            }
            with user_code.blamed(name):
                found = np.asarray(function(episode), float)
            if found.shape != (length,) or not np.isfinite(found).all():
                raise UserError(f"{name} must give a finite number for each of {length} actions.")
            values[row, :length] = found
        return values

    return term
