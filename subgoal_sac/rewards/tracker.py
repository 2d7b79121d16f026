"""Tracks where an episode stands on its plan, and asks for a new one when the objects stray."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Event, Observation, Plan, Tracking, goes_furthest
from subgoal_sac.rewards.progress import KeyframeProgress, PathProgress
from subgoal_sac.robots.dynamics import LOOKAHEAD

# Set by hand, on validation starts of the tasks that the method was tuned on.
LAG = 2  # waypoints by which an object may trail the hand
NEAR = 4.0  # percent of the frame's height, within which keypoints mark one place
FURTHEST = 2.0  # times its tolerance, by which an object must stray once the plan has ended
DRIFT = 0.2  # of the way that an object has been moved, by which it may also be off its plan
AT_REST = 0.15  # agent steps: of motion, or off the place where the gripper is to move
QUICKEST = 8  # waypoints that a policy may gain on its plan in a step
CLEARLY = 0.5  # agent steps of progress, by which a later waypoint must be nearer


@dataclass(frozen=True)
class WaypointTracker:
    """A distance under 1 is an arrival."""

    scale: Array  # [pose] turns the arm's readings into agent steps; 0 for a gripper
    progress: PathProgress
    epsilon: float  # the share of a segment within which its subgoal is reached
    hand_tolerance: float  # agent steps
    object_tolerance: float  # percent of the frame's height
    scatter: float  # times the demos' own miss, by which an object may also be off its plan
    stray_steps: int
    patience: int
    replan: bool

    def start(self, obs: Observation, plan: Plan) -> Tracking:
        visible = obs.visible
        keypoints = np.where(visible[:, None], obs.keypoints, plan.waypoints.keypoints[0])
        return self._measured(Tracking(keypoints, visible), obs, plan)[0]

    def step(self, tracking: Tracking, obs: Observation, plan: Plan) -> tuple[Tracking, Event]:
        waypoints, now, before = plan.waypoints, tracking.waypoint, tracking
        visible = obs.visible & ~_on_like_object(
            obs.keypoints, obs.visible, waypoints.keypoints[: now + 1]
        )
        visible = _agreed(obs.keypoints, visible, waypoints.keypoints[now])
        believed = _carried_along(tracking, obs.keypoints, visible, waypoints.keypoints)
        keypoints = np.where(visible[:, None], obs.keypoints, believed)
        tracking = replace(tracking, keypoints=keypoints, visible=visible)
        now = self._caught_up(tracking, obs, plan)
        tracking, objects = self._measured(self._moved_on(tracking, now, plan), obs, plan)
        # Once the last subgoal is reached, only a gross miss is worth undoing the task for.
        solved = waypoints.progress[now] == 1
        off = objects > FURTHEST or self._left_behind(tracking, plan) if solved else objects > 1
        strayed = (tracking.strayed + 1) * int(off)
        if self.replan and strayed >= self.stray_steps:
            return tracking, Event.STRAYED

        last = now + 1 == len(waypoints.poses)
        # Without replanning, it would only lose time by waiting for the objects.
        near = tracking.distance < 1 if self.replan else tracking.hand < self.hand_tolerance
        arrived = near and self._ready_to_grip(before, tracking, plan)
        # A hand that keeps off the path may know better, so the plan goes on without it.
        stalled = tracking.waited >= self.patience and tracking.hand > before.hand - AT_REST
        if last or not (arrived or stalled):
            return replace(tracking, waited=tracking.waited + 1, strayed=strayed), Event.KEEP
        moved = self._moved_on(tracking, now + 1, plan) if arrived else tracking
        moved = replace(moved, waypoint=now + 1, waited=0, strayed=strayed)
        ran_out = self.replan and moved.waypoint == waypoints.expires
        return self._measured(moved, obs, plan)[0], Event.RAN_OUT if ran_out else Event.ADVANCE

    def _moved_on(self, tracking: Tracking, waypoint: int, plan: Plan) -> Tracking:
        """With a closed hand, what it hides comes along, until that is seen to lie elsewhere."""
        course, now = plan.waypoints.keypoints, tracking.waypoint
        carried = goes_furthest(np.linalg.norm(course[-1] - course[0], axis=1))
        closed = (plan.waypoints.poses[waypoint, self.scale == 0] > 0.5).any()
        held = carried * (closed and not tracking.visible[carried].any())
        keypoints = tracking.keypoints + held[:, None] * (course[waypoint] - course[now])
        return replace(tracking, waypoint=waypoint, keypoints=keypoints)

    def _left_behind(self, tracking: Tracking, plan: Plan) -> bool:
        """Whether the hand has waited at the plan's end, and what should have gone furthest is
        still nearer its start. Where a plan is short, that lies within the tolerance."""
        course = plan.waypoints.keypoints
        start, end = course[0], course[plan.times[-1]]
        ways, gone, left = np.linalg.norm(
            [end - start, tracking.keypoints - start, tracking.keypoints - end], axis=2
        )
        seen = goes_furthest(ways) & (ways > NEAR) & tracking.visible
        return tracking.waited >= self.patience and seen.any() and (gone < left)[seen].all()

    def _caught_up(self, tracking: Tracking, obs: Observation, plan: Plan) -> int:
        """The waypoint, or a later one if a policy that is quicker than its plan has passed it."""
        now, aimed = tracking.waypoint, LOOKAHEAD + 1
        distances = self.progress.distances(obs.pose, tracking.keypoints, plan.waypoints)
        window = slice(now, now + aimed + QUICKEST)
        # A hand that only crosses a later part of its path has not brought the objects there.
        gaps = np.linalg.norm(plan.waypoints.keypoints[window] - tracking.keypoints, axis=2)
        gaps = (gaps * tracking.visible).max(1, initial=0)
        ahead = np.where(gaps < gaps.min() + self.object_tolerance, distances[window], np.inf)
        ahead[:aimed] = distances[window][:aimed]
        clearly = ahead.min() < ahead[:aimed].min() - CLEARLY / self.progress.length
        return now + int(ahead.argmin()) - 1 if clearly and not plan.waypoints.expires else now

    def _measured(self, tracking: Tracking, obs: Observation, plan: Plan) -> tuple[Tracking, float]:
        """With its distances and progress brought up to date, and the objects' distance alone."""
        waypoints, now = plan.waypoints, tracking.waypoint
        # The controller aims a little ahead, so the hand may rest at any of those waypoints.
        aimed = waypoints.poses[now : now + LOOKAHEAD + 1]
        hand = float(np.linalg.norm((aimed - obs.pose) * self.scale, axis=1).min())
        # Past the demos' end, an object may go on with the hand or be stopped.
        since = min(now, int((waypoints.progress < 1).sum()))
        near = slice(max(since - LAG, 0), now + LOOKAHEAD + 2)
        gaps = _off_course(tracking.keypoints, waypoints.keypoints[near])
        moved = np.linalg.norm(waypoints.keypoints[near] - waypoints.keypoints[0], axis=2)
        tolerance = self.object_tolerance + self.scatter * waypoints.tolerance[near] + DRIFT * moved
        objects = float(((gaps / tolerance).min(0) * tracking.visible).max(initial=0))
        distance = max(hand / self.hand_tolerance, objects)
        progress = self.progress(obs.pose, tracking.keypoints, waypoints)
        # Waypoints go on without a hand that stalls, but a subgoal must be reached.
        times, on_plan = plan.times[1:], progress
        if waypoints.intended is not None:
            on_plan = self.progress(obs.pose, tracking.keypoints, replace(waypoints, intended=None))
        reached = waypoints.progress[times] <= on_plan + self.epsilon / len(times)
        passed = int(((times <= now) & (reached | (times == 0))).sum())
        measured = replace(tracking, passed=passed, hand=hand, distance=distance, progress=progress)
        active = times[min(passed, len(times) - 1)]
        to_subgoal = self.progress.distances(obs.pose, tracking.keypoints, waypoints)[active]
        return replace(measured, to_subgoal=float(to_subgoal)), objects

    def _ready_to_grip(self, before: Tracking, tracking: Tracking, plan: Plan) -> bool:
        """Before the gripper is told to move, the hand must come as near as it can."""
        commands = plan.waypoints.poses[tracking.waypoint + 1 :][:2, self.scale == 0] > 0.5
        changes = len(commands) == 2 and (commands[0] != commands[1]).any()
        return not changes or tracking.hand < AT_REST or tracking.hand > before.hand - AT_REST


@dataclass(frozen=True)
class KeyframeTracker:
    """For a plan that is only its keyframes. It has no objects that could stray."""

    embed: Callable[[Array], Array]
    progress: KeyframeProgress

    def start(self, obs: Observation, plan: Plan) -> Tracking:
        return self.step(Tracking(obs.keypoints, np.zeros(0, bool)), obs, plan)[0]

    def step(self, tracking: Tracking, obs: Observation, plan: Plan) -> tuple[Tracking, Event]:
        (embedding,) = self.embed(obs.features[None])
        passed = max(tracking.passed, int(self.progress.passed(embedding)))
        distance = float(self.progress.distance(embedding, np.array(passed)))
        moved = replace(tracking, waypoint=passed, passed=passed, distance=distance)
        event = Event.ADVANCE if passed > tracking.passed else Event.KEEP
        return replace(moved, progress=float(self.progress(embedding)), to_subgoal=distance), event


def _off_course(keypoints: Array, course: Array) -> Array:
    """`[time, keypoints]`: from the line between each waypoint and the next.

    A quick arm carries an object further between two of them than it may stray.
    """
    offsets, steps = keypoints - course, np.diff(course, axis=0, append=course[-1:])
    shares = (offsets * steps).sum(2) / (np.square(steps).sum(2) + 1e-9)
    return np.linalg.norm(offsets - shares.clip(0, 1)[..., None] * steps, axis=2)


def _carried_along(before: Tracking, keypoints: Array, visible: Array, course: Array) -> Array:
    """Each keypoint, moved as those in view have moved that share its course on the plan."""
    ways = course - course[0]
    alike = np.linalg.norm(ways[:, :, None] - ways[:, None], axis=3).max(0) < NEAR
    travels = np.linalg.norm(ways, axis=2).max(0) > NEAR
    fellows = alike & travels & travels[:, None] & visible & before.visible
    shares = fellows / fellows.sum(1, keepdims=True).clip(1)
    return before.keypoints + shares @ (keypoints - before.keypoints)


def _agreed(keypoints: Array, visible: Array, expected: Array) -> Array:
    """Where several keypoints mark one place, a sighting needs half of them."""
    together = np.linalg.norm(expected[:, None] - expected, axis=2) < NEAR
    misses = keypoints - expected
    alike = np.linalg.norm(misses[:, None] - misses, axis=2) < NEAR
    return visible & (2 * (together & alike & visible).sum(1) >= together.sum(1))


def _on_like_object(keypoints: Array, visible: Array, course: Array) -> Array:
    """Those that have left their own `course` so far for another object, which is in its place.

    A keypoint whose object is hidden jumps to one that looks like it.
    """
    left, expected = (
        visible & (np.linalg.norm(keypoints - course, axis=2).min(0) > NEAR),
        course[-1],
    )
    on_other = np.linalg.norm(keypoints[:, None] - expected, axis=2) < 1.5 * NEAR
    apart = np.linalg.norm(expected[:, None] - expected, axis=2) > 2 * NEAR
    return left & (on_other & apart & ~left).any(1)
