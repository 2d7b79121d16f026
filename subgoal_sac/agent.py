"""One agent step: encode the frame, track the plan, plan again if need be, and let SAC act.

Training, evaluation, `load_policy` and an export all act through this module. It needs only NumPy.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Event, Moment, Observation, Plan, Situation, State, Tracking
from subgoal_sac.robots.dynamics import InverseDynamics, as_actions


class Encoder(Protocol):
    def encode(self, moments: Iterable[Moment]) -> list[Observation]: ...


class Planner(Protocol):
    def plan(self, situation: Situation, rng: np.random.Generator) -> Plan: ...


class Tracker(Protocol):
    def start(self, obs: Observation, plan: Plan) -> Tracking: ...

    def step(self, tracking: Tracking, obs: Observation, plan: Plan) -> tuple[Tracking, Event]: ...


class Controller(Protocol):
    def act(self, obs: Observation, velocity: Array, plan: Plan, tracking: Tracking) -> Array:
        """The teacher's action: a flat chunk in [-1, 1], or nothing if there is no teacher."""

    def context(self, obs: Observation, plan: Plan, tracking: Tracking) -> Array:
        """Any further inputs for SAC."""


class Parts(NamedTuple):
    """The parts that act on one task. Episodes run side by side, so state goes in `obs.memory`."""

    planner: Planner
    tracker: Tracker
    controller: Controller


@dataclass(frozen=True)
class Agent:
    encoder: Encoder
    tasks: Sequence[Parts]
    actor: Callable[[Array, Array], Array] | None  # from SAC's input and noise to moves
    dynamics: InverseDynamics | None  # if plans have waypoints
    action_dim: int  # of a whole chunk
    subgoal_dim: int
    frame_stack: int
    # By task, if plans have waypoints: SAC's inputs from the pose, the keypoints and their motion.
    contacts: Sequence[Callable[[Array, Array, Array], dict[str, Array]]] = ()

    def see(
        self, state: State | None, frame: Array, proprio: Array, task: int, key: int, text: str = ""
    ) -> State:
        """`state` is None at an episode's start, and `key` seeds the episode's plans."""
        previous = state.obs if state else None
        (obs,) = self.encoder.encode([Moment(frame, proprio, task, previous, text)])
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
        perturb: Callable[[Plan], Plan] | None = None,
    ) -> State:
        """The rest of `see`, for callers that encode the frames of several envs at once."""
        planner, tracker, _ = self.tasks[task]
        obs = replace(obs, memory=state.obs.memory if state else {})
        if state is None:
            first_frame, velocity, plans = obs.frame, np.zeros(len(obs.pose)), 0
            history, event = np.tile(obs.features, (self.frame_stack, 1)), Event.KEEP
            known: tuple[Any, ...] = (obs.visible,)
        else:
            first_frame, plan, plans = state.first_frame, state.plan, state.plans
            velocity = obs.pose.astype(float) - state.obs.pose
            history = np.r_[state.history[1:], obs.features[None]]
            tracking, event = tracker.step(state.tracking, obs, plan)
            waypoints, now = plan.waypoints, tracking.waypoint
            known = tracking.visible, waypoints.keypoints[now], float(waypoints.progress[now])

        if state is None or event.needs_plan:
            seen = obs.frame, first_frame, obs.pose, velocity, obs.keypoints
            situation = Situation(*seen, *known, instruction=obs.instruction, memory=obs.memory)
            plan = planner.plan(situation, seeds.generator(seeds.Stream.PLAN, key, plans))
            plan = perturb(plan) if perturb else plan
            if state:
                plan = plan.along(plan.waypoints.after(state.first_waypoints))
            tracking, plans = tracker.start(obs, plan), plans + 1

        first = first_frame, state.first_waypoints if state else plan.waypoints
        motion = tracking.keypoints - (state.tracking if state else tracking).keypoints
        state = State(task, *first, obs, velocity, motion, history, plan, tracking, event, plans)
        # Half precision, as replay keeps it, so that acting and learning see the same values.
        inputs = np.concatenate([*self.input_parts(state).values()]).astype(np.float16)
        return replace(state, inputs=inputs)

    def input_parts(self, state: State) -> dict[str, Array]:
        """All that SAC sees, by name. Each part is later scaled by its own spread."""
        obs, plan, tracking = state.obs, state.plan, state.tracking
        waypoints, now = plan.waypoints, tracking.waypoint
        # A subgoal of which no feature is used is not drawn.
        subgoal = plan.features_of(state.subgoal) if self.subgoal_dim else obs.features
        parts = {
            "features": state.history.ravel(),
            "pose": obs.pose,
            "subgoal": subgoal[: self.subgoal_dim],
            "velocity": state.velocity,
            "progress": np.array([waypoints.progress[now], tracking.progress]),
        }
        if self.dynamics:
            (ahead,) = self.dynamics.goals(waypoints.poses, np.array([now]))
            arm, wanted = self.dynamics.arm > 0, waypoints.keypoints[plan.times[state.subgoal]]
            parts |= {
                "to_waypoint": ((ahead - obs.pose) * self.dynamics.scale)[arm],
                "planned_grip": ahead[~arm],
                "keypoints": tracking.keypoints.ravel(),
                "to_subgoal": (wanted - tracking.keypoints).ravel(),
                "off_plan": (waypoints.keypoints[now] - tracking.keypoints).ravel(),
                **self.contacts[state.task](obs.pose, tracking.keypoints, state.motion),
            }
        return parts | {"context": self.tasks[state.task].controller.context(obs, plan, tracking)}

    def act(self, state: State, noise: Array | None = None, shift: Array | float = 0) -> Array:
        """`[samples, action]` in [-1, 1], for SAC's `noise` of that shape; or else its mean."""
        noise = np.zeros((1, self.action_dim), np.float32) if noise is None else noise
        if self.actor is None:
            return np.tile(self.teach(state), (len(noise), 1))
        moves = self.actor(np.tile(state.inputs.astype(np.float32), (len(noise), 1)), noise)
        return as_actions(self.dynamics, state.obs.pose, (moves + shift).clip(-1, 1))

    def teach(self, state: State) -> Array:
        """What the teacher would do. Only training asks, unless the run does without SAC."""
        controller = self.tasks[state.task].controller
        action = controller.act(state.obs, state.velocity, state.plan, state.tracking)
        return action.clip(-1, 1).astype(np.float32)
