"""Plans after the switch: a diffusion model samples every waypoint from here to the task's end,
and the frame model draws the subgoals among them. It needs only NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array, interpolate
from subgoal_sac.core.lazy_rows import LazyRows
from subgoal_sac.core.plans import Plan, Situation, Waypoints
from subgoal_sac.video_planner.drawing import Network, Views
from subgoal_sac.video_planner.prior import Prior
from subgoal_sac.video_planner.thumbnails import Thumbnails

FOLLOWED = 2  # waypoints of a plan that does not hold to its end, before the next is sampled


class PlanSpace(NamedTuple):
    """The principal components in which plans are denoised.

    A plan's row has the arm's and the keypoints' moves from now, the gripper's command, and the
    moment on the paths' timeline.
    """

    mean: Array  # [waypoints, row]
    basis: Array  # [components, waypoints, row]


def condition(prior: Prior, pose: Array, velocity: Array, keypoints: Array, done: Array) -> Array:
    """What the diffusion model is told. `done` is the last plan's progress, or -1 if none was."""
    if prior.object_frame:
        return prior.object_frame.condition(pose, velocity, keypoints)
    parts = pose * prior.scale, velocity * prior.scale, keypoints.reshape(*pose.shape[:-1], -1)
    return np.concatenate([*parts, np.stack([done < 0, done.clip(0)], -1)], axis=-1)


class Knowledge(NamedTuple):
    """All that one task's planner has besides the weights of its two networks."""

    prior: Prior  # of the paths that it learned; it sets the pace and the tolerance, and no plan
    space: PlanSpace
    references: Views
    opening: Array  # [2, pose] the gain and the offset that turn the robot's pose into a view's
    thumbnails: Thumbnails | None = None  # if those stand for poses


class Generative(NamedTuple):
    knowledge: Knowledge
    denoise: Callable[[Array, Array, Array], Array]  # from a condition, a noisy plan and its signal
    compose: Network
    # [steps, 3] from diffusers' scheduler: the signal, and the weights of the denoised plan and of
    # the noisy one in the next sample.
    schedule: Array
    temperature: float

    def sample(self, situation: Situation, rng: np.random.Generator) -> tuple[Waypoints, Array]:
        """With the waypoint of each keyframe."""
        prior, space = self.knowledge.prior, self.knowledge.space
        size, done = len(prior.scale), situation.progress
        now = prior.place(situation, round((done or 0) * prior.end)).keypoints
        known = situation.pose, situation.velocity, now, np.array(-1 if done is None else done)
        rows = space.mean + np.tensordot(self._code(condition(prior, *known), rng), space.basis, 1)
        # The rows after the timeline's end only repeat it.
        last = len(prior.progress) - 1
        moments = np.maximum.accumulate(rows[:, -1]).clip(0, last)
        count = max(int(np.searchsorted(moments, min(moments[-1], last) - 0.5)) + 1, FOLLOWED + 2)
        states, moments = rows[:count, :-1], moments[:count]
        moments[-1] = last
        if prior.object_frame:
            states = states @ np.linalg.inv(prior.object_frame.turn(now))
        poses = np.where(prior.scale > 0, situation.pose + states[:, :size], states[:, :size] > 0.5)
        tolerance = interpolate(prior.usual_miss(0), moments)
        waypoints = Waypoints(
            poses,
            now + states[:, size:].reshape(len(states), -1, 2),
            tolerance if prior.holds else tolerance + np.inf,
            np.where(moments < prior.end - 0.5, moments / prior.end, 1),
            expires=0 if prior.holds else FOLLOWED,
        )
        return waypoints, np.searchsorted(moments, prior.times - 0.5)

    def _code(self, given: Array, rng: np.random.Generator) -> Array:
        """The noise cools as it goes: a way is chosen in earnest, and then kept to its middle."""
        noisy = rng.standard_normal((1, len(self.knowledge.space.basis)))
        cooling = self.temperature ** (1 / len(self.schedule))
        for signal, of_clean, of_noisy in self.schedule:
            clean = self.denoise(given[None], noisy, np.full((1, 1), signal))
            cooled = signal * clean + cooling * (noisy - signal * clean)
            noisy = of_clean * clean + of_noisy * cooled
        return noisy[0]

    def draw(self, situation: Situation, waypoints: Waypoints, time: int) -> Array:
        """The frame of that waypoint. A subgoal that is passed is at 0, and shows the present."""
        if not time:
            return situation.frame
        prior, _, references, (gain, offset), _ = self.knowledge
        now = situation.frame, situation.pose * gain + offset, waypoints.keypoints[0]
        present = Views(*(each[None] for each in now))
        pose = waypoints.poses[time] * np.where(prior.scale > 0, gain, 1)
        return references.drawn(self.compose, present, pose, waypoints.keypoints[time])

    def keyframes(self, frame: Array, rng: np.random.Generator, text: str = "") -> Array:
        """A plan of frames alone, by a planner that knows no poses."""
        assert self.knowledge.thumbnails
        (pose,), none = self.knowledge.thumbnails(frame[None]), np.zeros((0, 2))
        situation = Situation(frame, frame, pose, 0 * pose, none, np.zeros(0, bool))
        waypoints, times = self.sample(situation, rng)
        return np.stack([self.draw(situation, waypoints, time) for time in times])


@dataclass(frozen=True)
class DiffusionPlanner:
    model: Generative
    encode: Callable[[Array], Array]  # frames to features

    def plan(self, situation: Situation, rng: np.random.Generator) -> Plan:
        """Each subgoal is drawn as it becomes active, so a robot never waits for them all."""
        waypoints, times = self.model.sample(situation, rng)
        draw = cache(partial(self.model.draw, situation, waypoints))
        frames: Any = LazyRows(draw, times)
        features: Any = LazyRows(lambda time: self.encode(draw(time)[None])[0], times)
        return Plan(frames, features, times, waypoints, generated=True)
