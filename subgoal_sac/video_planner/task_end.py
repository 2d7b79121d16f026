"""Finds where demos go on after their task, as on the way home, by the robot's own successes."""

from collections.abc import Sequence

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.video_planner.timeline import Timeline

FEWEST, ENOUGH = 4, 24  # successes
MOST = 0.75  # of them must come within that share of their plan, for the rest of it to be cut
LATE = 0.2  # of a plan, by which a flag may trail the hand's arrival


def solved_at(episode: Episode) -> list[float]:
    """The share of the demos that it had followed when it was first solved, if it was."""
    if not (episode.solved and episode.taught) or episode.generated_share:
        return []
    step = episode.steps[np.flatnonzero(episode.successes)[0] + 1]
    return [float(episode.plans[step.plan].waypoints.progress[step.tracking.waypoint])]


def comes_early(shares: Sequence[float]) -> bool:
    return len(shares) >= FEWEST and bool(np.quantile(shares, MOST) <= MOST)


def task_lengths(shares: Sequence[float], line: Timeline, scale: Array) -> Array:
    """How many of each demo's frames show the task.

    A flag may come late, when the hand has turned back. Plans go on past their end in its last
    direction, so they must end at that turn, though never before the gripper's last move.
    """
    last = line.frames.shape[1] - 1
    solved, late = round(np.median(shares) * last), round(LATE * last)
    path = line.paths.mean(0) * np.where(scale > 0, scale, last)
    times = np.arange(max(solved - late, 0), solved + 1)
    gone = np.linalg.norm(path[times] - path[max(solved - 2 * late, 0)], axis=1)
    return (line.frames[:, times[gone.argmax()]] + 1).clip(2)


def cut(demos: Sequence[Array], lengths: Array) -> list[Array]:
    return [demo[:length] for demo, length in zip(demos, lengths, strict=True)]
