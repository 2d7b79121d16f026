"""Where the keypoints do not tell a path's end, as with the depth of a marker in mid-air, a plan
ends with a sweep over the places that it might be."""

from dataclasses import replace

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Waypoints
from subgoal_sac.video_planner.prior import Prior

# Set by the validation episodes of Meta-World's reach.
SWEEP = np.array([1, 1, 1, 1, -1, -1, -1, -1, -1, -1, 0])
WIDTH = 2.5  # standard deviations to each side
LEAST_MISS = 1.0  # agent steps


def doubtful_direction(prior: Prior) -> Array | None:
    """`[pose]`: the main axis of the demos' leave-one-out errors at their end, if that is long."""
    if prior.object_frame:  # Such plans make no use of the regression.
        return None
    missed = prior.scatter[:, prior.end] * prior.scale * prior.trust
    _, singular, axes = np.linalg.svd(missed / len(missed) ** 0.5, full_matrices=False)
    if singular[0] < LEAST_MISS:
        return None
    return WIDTH * singular[0] * axes[0] / np.where(prior.scale > 0, prior.scale, np.inf)


def with_sweep(waypoints: Waypoints, direction: Array) -> Waypoints:
    """It goes to both sides, and comes back."""
    rows = np.arange(len(waypoints.poses) + len(SWEEP)).clip(max=len(waypoints.poses) - 1)
    poses = waypoints.poses[rows]
    poses[-len(SWEEP) :] += SWEEP[:, None] * direction
    held = {name: vars(waypoints)[name][rows] for name in ("keypoints", "tolerance", "progress")}
    return replace(waypoints, poses=poses, swept=len(SWEEP), **held)
