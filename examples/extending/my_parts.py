"""A planner, a tracker and a controller. Each function is given the built-in part.

--config.parts.planner=my_parts:StraightLine --config.parts.tracker=my_parts:ByTheClock
--config.parts.controller=my_parts:HalfSpeed
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from subgoal_sac import api

Array = NDArray[np.float64]


@dataclass
class StraightLine:
    """Goes straight to where the built-in plan ends."""

    built_in: api.Planner

    def plan(self, situation: api.Situation, rng: np.random.Generator) -> api.Plan:
        plan = self.built_in.plan(situation, rng)
        poses = np.linspace(situation.pose, plan.waypoints.poses[-1], len(plan.waypoints.poses))
        return replace(plan, waypoints=replace(plan.waypoints, poses=poses))


@dataclass
class ByTheClock:
    """Advances one waypoint in each step, whatever the robot sees."""

    built_in: api.Tracker

    def start(self, obs: api.Observation, plan: api.Plan) -> api.Tracking:
        return self.built_in.start(obs, plan)

    def step(
        self, tracking: api.Tracking, obs: api.Observation, plan: api.Plan
    ) -> tuple[api.Tracking, api.Event]:
        now = min(tracking.waypoint + 1, len(plan.waypoints.poses) - 1)
        passed, progress = int((plan.times[1:] <= now).sum()), plan.waypoints.progress[now]
        return replace(tracking, waypoint=now, passed=passed, progress=progress), api.Event.ADVANCE


@dataclass
class HalfSpeed:
    """Halves each velocity that the built-in controller asks for."""

    built_in: api.Controller

    def act(
        self, obs: api.Observation, velocity: Array, plan: api.Plan, tracking: api.Tracking
    ) -> Array:
        return self.built_in.act(obs, velocity, plan, tracking) / 2

    def context(self, obs: api.Observation, plan: api.Plan, tracking: api.Tracking) -> Array:
        return self.built_in.context(obs, plan, tracking)


class FromTheStart(HalfSpeed):
    """Also gives SAC a further input: the way that the robot has come in this episode."""

    def context(self, obs: api.Observation, plan: api.Plan, tracking: api.Tracking) -> Array:
        return obs.pose - obs.memory.setdefault("first_pose", obs.pose)
