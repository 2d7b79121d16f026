"""The teacher that follows a plan's waypoints, and what stands in its place in other runs."""

from dataclasses import dataclass

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Observation, Plan, Tracking
from subgoal_sac.robots.dynamics import InverseDynamics


class NoTeacher:
    def act(self, obs: Observation, velocity: Array, plan: Plan, tracking: Tracking) -> Array:
        return np.zeros(0)

    def context(self, obs: Observation, plan: Plan, tracking: Tracking) -> Array:
        return np.zeros(0)


@dataclass(frozen=True)
class Follower(NoTeacher):
    dynamics: InverseDynamics
    chunk_len: int

    def act(self, obs: Observation, velocity: Array, plan: Plan, tracking: Tracking) -> Array:
        pose, now = obs.pose.astype(float)[None], np.array([tracking.waypoint])
        goal = self.dynamics.goals(plan.waypoints.poses, now)
        return np.tile(self.dynamics.action(pose - velocity, pose, goal)[0], self.chunk_len)
