"""The built-in teachers: one that follows a plan's waypoints, a clone, or none."""

from collections.abc import Callable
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


@dataclass(frozen=True)
class Clone(NoTeacher):
    network: Callable[[Array, Array], Array]  # from features and the last keyframe's

    def act(self, obs: Observation, velocity: Array, plan: Plan, tracking: Tracking) -> Array:
        return self.network(obs.features[None], plan.features[-1:])[0]
