"""The base policies: one that follows a plan's waypoints, a clone, or none."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Observation, Plan, Tracking
from subgoal_sac.robots.dynamics import InverseDynamics

# These bring SAC's inputs to about unit size:
MOST_OFF_PLAN = 3.0
KEYPOINT_SPREAD = 25.0  # percent of the frame's height
KEYPOINT_MISS = 3.0


@dataclass(frozen=True)
class Follower:
    dynamics: InverseDynamics
    chunk_len: int

    def act(self, obs: Observation, velocity: Array, plan: Plan, tracking: Tracking) -> Array:
        pose, now = obs.pose.astype(float)[None], np.array([tracking.waypoint])
        goal = self.dynamics.goals(plan.waypoints.poses, now)
        return np.tile(self.dynamics.action(pose - velocity, pose, goal)[0], self.chunk_len)

    def context(self, obs: Observation, plan: Plan, tracking: Tracking) -> Array:
        """The keypoints and the subgoal's, how far they and the arm are off, and progress."""
        waypoints, now = plan.waypoints, tracking.waypoint
        expected = waypoints.keypoints[now]
        keypoints = np.where(tracking.visible[:, None], tracking.keypoints, expected)
        subgoal = waypoints.keypoints[plan.times[min(tracking.passed + 1, len(plan.times) - 1)]]
        places = np.r_[keypoints.ravel() - 50, (subgoal - keypoints).ravel()] / KEYPOINT_SPREAD
        objects = (expected - keypoints).ravel() / KEYPOINT_MISS
        off = np.r_[objects, (waypoints.poses[now] - obs.pose) * self.dynamics.scale]
        return np.r_[
            places, off.clip(-MOST_OFF_PLAN, MOST_OFF_PLAN), 3 * waypoints.progress[now] - 2
        ]


@dataclass(frozen=True)
class Clone:
    """Without a network, there is no base policy."""

    network: Callable[[Array, Array], Array] | None  # from features and the last keyframe's

    def act(self, obs: Observation, velocity: Array, plan: Plan, tracking: Tracking) -> Array:
        if self.network is None:
            return np.zeros(0)
        return self.network(obs.features[None], plan.features[-1:])[0]

    def context(self, obs: Observation, plan: Plan, tracking: Tracking) -> Array:
        return np.zeros(0)
