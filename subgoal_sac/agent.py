"""One agent step: encode the frame, track the plan, plan again if need be, follow it, and add
SAC's residual.

Training, evaluation, `load_policy` and an export all act through this module. It needs only NumPy.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Event, Moment, Observation, Plan, Situation, State, Tracking
from subgoal_sac.perception.keypoints import is_visible

POSE_REPEATS = 6  # The pose's few values would otherwise be drowned out by the 128 features.


class Encoder(Protocol):
    def encode(self, moments: Iterable[Moment]) -> list[Observation]: ...


class Planner(Protocol):
    def plan(self, situation: Situation, rng: np.random.Generator) -> Plan: ...


class Tracker(Protocol):
    def start(self, obs: Observation, plan: Plan) -> Tracking: ...

    def step(self, tracking: Tracking, obs: Observation, plan: Plan) -> tuple[Tracking, Event]: ...


class Controller(Protocol):
    def act(self, obs: Observation, velocity: Array, plan: Plan, tracking: Tracking) -> Array:
        """The base action: a flat chunk in [-1, 1]."""

    def context(self, obs: Observation, plan: Plan, tracking: Tracking) -> Array:
        """What else SAC is told of how the episode stands against its plan."""


class Parts(NamedTuple):
    """The parts that act on one task. They keep no state, since episodes run side by side."""

    planner: Planner
    tracker: Tracker
    controller: Controller


@dataclass(frozen=True)
class Agent:
    encoder: Encoder
    tasks: Sequence[Parts]
    actor: Callable[[Array, Array], Array] | None  # from SAC's input and noise to actions
    action_dim: int  # of a whole chunk
    subgoal_dim: int
    frame_stack: int

    def see(self, state: State | None, frame: Array, proprio: Array, task: int, key: int) -> State:
        """`state` is None at an episode's start, and `key` seeds the episode's plans."""
        (obs,) = self.encoder.encode([Moment(frame, proprio, task, state.obs if state else None)])
        return self.observe(state, obs, task, key)

    def encode_video(self, moments: Sequence[Moment]) -> list[Observation]:
        """Of a whole episode, whose first frame tells how the camera stands."""
        (first,) = self.encoder.encode(moments[:1])
        return [first, *self.encoder.encode(each._replace(previous=first) for each in moments[1:])]

    def observe(
        self,
        state: State | None,
        obs: Observation,
        task: int,
        key: int,
        explore: Callable[[Plan], Plan] | None = None,
    ) -> State:
        """The rest of `see`, for callers that encode the frames of several envs at once."""
        planner, tracker, controller = self.tasks[task]
        if state is None:
            first_frame, velocity, plans = obs.frame, np.zeros(len(obs.pose)), 0
            history, event = np.tile(obs.features, (self.frame_stack, 1)), Event.KEEP
            known: tuple[Any, ...] = (is_visible(obs.confidence),)
        else:
            first_frame, plans = state.first_frame, state.plans
            velocity = obs.pose.astype(float) - state.obs.pose
            history = np.r_[state.history[1:], obs.features[None]]
            plan, target = state.plan, state.target
            tracking, event = tracker.step(state.tracking, obs, target)
            waypoints, now = plan.waypoints, tracking.waypoint
            known = tracking.visible, waypoints.keypoints[now], float(waypoints.progress[now])

        if state is None or event.needs_plan:
            situation = Situation(obs.frame, first_frame, obs.pose, velocity, obs.keypoints, *known)
            plan = planner.plan(situation, seeds.generator(seeds.Stream.PLAN, key, plans))
            target = explore(plan) if explore else plan
            tracking, plans = tracker.start(obs, target), plans + 1

        action = controller.act(obs, velocity, plan, tracking)
        noise = np.zeros(self.action_dim)
        if explore:
            noise = controller.act(obs, velocity, target, tracking) - action
        # Half precision, as replay keeps it, so that acting and learning see the same values.
        base = np.r_[controller.context(obs, plan, tracking), action].astype(np.float16)
        subgoal = min(tracking.passed + 1, len(plan.features) - 1)
        goal = plan.features[subgoal, : self.subgoal_dim]
        tracked = plan, target, tracking, event, plans
        return State(first_frame, obs, history, *tracked, subgoal, goal, base, noise)

    def act(self, state: State, noise: Array | None = None) -> Array:
        """`[samples, action]` in [-1, 1], for SAC's `noise` of that shape; or else its mean."""
        noise = np.zeros((1, self.action_dim), np.float32) if noise is None else noise
        if self.actor is None:
            actions = np.tile(state.base[-self.action_dim :], (len(noise), 1))
        else:
            parts = state.history.ravel(), state.goal, *[state.obs.pose] * POSE_REPEATS
            seen = np.concatenate([*parts, state.base], dtype=np.float32)
            actions = self.actor(np.tile(seen, (len(noise), 1)), noise)
        return (actions + state.noise).clip(-1, 1).astype(np.float32)
