"""Progress: how far through its plan a frame is, by distance in an embedding. It has no memory."""

from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import JITTER, Waypoints

# Under 1, a hand would gain by cutting every corner, and end up on the wrong side of things.
OFF_PATH = 3.0  # agent steps of progress lost for each that the hand is far off its path
LEAST_CARRIED = 0.6  # of the progress goes with the objects, however late they move
MIN_SEGMENT = 0.25  # of the mean segment; near-equal keyframes would blow distances up


class PathProgress(NamedTuple):
    """In the embedding of the pose and the keypoints."""

    scale: Array  # [pose] turns the arm's readings into agent steps
    length: float  # of the demos' path, in those
    travel: Array  # [keypoints] how far each goes in the demos
    carried: float = 1.0  # the share of the demos' timeline that is left once an object moves

    def __call__(self, pose: Array, keypoints: Array, waypoints: Waypoints) -> float:
        """The best, over the waypoints, of a waypoint's own progress less the distance to it."""
        distances = self.distances(pose, keypoints, waypoints)
        return max(float((waypoints.progress - distances).max()), -1.0)

    def distances(self, pose: Array, keypoints: Array, waypoints: Waypoints) -> Array:
        """To each waypoint."""
        steps = np.linalg.norm((waypoints.poses - pose) * self.scale, axis=1)
        # The first step off the path costs little, since labels may be that far wrong.
        hand = OFF_PATH * (np.hypot(steps, 1) - 1) / self.length
        # A keypoint counts by how far it has to go, so objects that stay put do not matter.
        weights = self.travel**2 / ((self.travel**3).sum() + JITTER**3)
        # An object that is left behind cancels the progress since it should have moved. If it cost
        # more, a push that is a little askew would earn less than none, and SAC would keep away.
        weights *= max(self.carried, LEAST_CARRIED)
        course = waypoints.keypoints if waypoints.intended is None else waypoints.intended
        return hand + np.linalg.norm(course - keypoints, axis=2) @ weights


class KeyframeProgress:
    """In a learned embedding, along `targets` `[keyframes, dim]`. Keyframe 0 is the start."""

    def __init__(self, targets: Array, epsilon: float) -> None:
        self.targets, self.epsilon, self.subgoals = targets, epsilon, len(targets) - 1
        self._segments = np.linalg.norm(np.diff(targets, axis=0), axis=1)
        self._units = self._segments.clip(max(MIN_SEGMENT * self._segments.mean(), 1e-6))

    def __call__(self, embeddings: Array) -> Array:
        """`[..., dim]` to values from 0 to 1."""
        passed = self.passed(embeddings)
        return (self._active(passed) - self.distance(embeddings, passed)).clip(0) / self.subgoals

    def passed(self, embeddings: Array) -> Array:
        """The furthest subgoal that each frame has reached, so a missed one blocks nothing."""
        gaps = np.linalg.norm(embeddings[..., None, :] - self.targets[1:], axis=-1)
        reached = gaps < self.epsilon * self._units
        # One step can jump over a subgoal: it then lands between that one and the next.
        reached[..., :-1] |= np.maximum(gaps[..., :-1], gaps[..., 1:]) <= self._segments[1:] * 1.001
        return (reached * np.arange(1, self.subgoals + 1)).max(axis=-1)

    def distance(self, embeddings: Array, passed: Array) -> Array:
        """To the next subgoal, in lengths of the segment that leads to it."""
        active = self._active(passed)
        return np.linalg.norm(embeddings - self.targets[active], axis=-1) / self._units[active - 1]

    def _active(self, passed: Array) -> Array:
        return np.minimum(passed + 1, self.subgoals)
