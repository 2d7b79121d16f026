"""The terms of the reward, before their weights. docs/method.md defines them."""

import numpy as np

from subgoal_sac.records import Array, Outcomes
from subgoal_sac.rewards.tracker import Tracker


def reward_terms(
    tracker: Tracker, embeddings: Array, passed: Array, outcomes: Outcomes
) -> dict[str, Array]:
    """Each `[episodes, time]`, from embeddings and counts of `time + 1` frames."""
    after = passed[:, 1:]
    distance = tracker.distance(embeddings[:, 1:], after)
    time = np.arange(after.shape[1])
    ends_solved = (time == outcomes.length[:, None] - 1) & (outcomes.success > 0)
    last_but_one = tracker.subgoals - 1
    hits = np.diff(np.minimum(passed, last_but_one), axis=1)
    return {
        "progress": tracker.progress(distance, after) * outcomes.duration,
        "success": outcomes.success,
        "distance": -distance * outcomes.duration,
        "hit": hits * (outcomes.duration > 0),
        "finish": 1.0 * (ends_solved & (after >= last_but_one)),
        "shortcut": -1.0 * (ends_solved & (tracker.active(after) < last_but_one)),
    }
