"""The terms of the reward, before their weights. docs/method.md defines them."""

import numpy as np

from subgoal_sac.records import Array, Outcomes
from subgoal_sac.rewards.tracker import Tracker


def reward_terms(
    tracker: Tracker, embeddings: Array, passed: Array, outcomes: Outcomes, discount: float
) -> dict[str, Array]:
    """Each `[episodes, time]`, from embeddings and counts of `time + 1` frames."""
    after = passed[:, 1:]
    distance = tracker.distance(embeddings[:, 1:], after)
    time = np.arange(after.shape[1])
    ends_solved = (time == outcomes.length[:, None] - 1) & (outcomes.success > 0)
    last_but_one = tracker.subgoals - 1
    hits = np.diff(np.minimum(passed, last_but_one), axis=1)
    # An episode that the simulator ends on success is paid at once what staying solved would pay.
    # Otherwise the end would stop the pay, and hovering just short of it would earn more.
    ended = False if outcomes.terminated is None else outcomes.terminated[:, None]
    forever = (ends_solved & ended) / (1 - discount)
    return {
        "progress": np.maximum(tracker.progress(distance, after) * outcomes.duration, forever),
        "success": np.maximum(outcomes.success, forever),
        "distance": -distance * outcomes.duration,
        "hit": hits * (outcomes.duration > 0),
        "finish": 1.0 * (ends_solved & (after >= last_but_one)),
        "shortcut": -1.0 * (ends_solved & (tracker.active(after) < last_but_one)),
    }
