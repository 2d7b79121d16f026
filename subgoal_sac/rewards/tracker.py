"""Which subgoal is active, and how far an episode has come."""

import numpy as np

from subgoal_sac.core.records import Array

MIN_SEGMENT = 0.25  # of the mean segment; near-equal keyframes would blow distances up


class Tracker:
    """Follows embeddings `[batch, dim]` along `targets` `[keyframes, dim]`, or a row for each.

    An episode's whole state is `passed`, its count of subgoals passed, which never falls.
    Keyframe 0 is the start, so there are `keyframes - 1` subgoals.
    """

    def __init__(self, targets: Array, epsilon: float) -> None:
        self.targets = targets.reshape(-1, *targets.shape[-2:])
        self.epsilon = epsilon
        self.subgoals = self.targets.shape[1] - 1
        self._segments = np.linalg.norm(np.diff(self.targets, axis=1), axis=2)
        floor = MIN_SEGMENT * self._segments.mean(axis=1, keepdims=True)
        self._units = np.maximum(self._segments, floor.clip(1e-6))

    def advance(self, embeddings: Array, passed: Array) -> Array:
        """Any later subgoal may be passed, so that a missed one blocks nothing."""
        gaps = np.linalg.norm(embeddings[:, None] - self.targets[:, 1:], axis=2)
        reached = gaps < self.epsilon * self._units
        # One step can jump over a subgoal: it then lands between that one and the next.
        reached[:, :-1] |= np.maximum(gaps[:, :-1], gaps[:, 1:]) <= self._segments[:, 1:] * 1.001
        furthest = (reached * np.arange(1, self.subgoals + 1)).max(axis=1)
        return np.maximum(passed, furthest)

    def active(self, passed: Array) -> Array:
        return np.minimum(passed + 1, self.subgoals)

    def distance(self, embeddings: Array, passed: Array) -> Array:
        """To the active subgoal, in lengths of the segment that leads to it."""
        active = self.active(passed)
        rows = np.arange(len(self.targets)).reshape(-1, *[1] * (active.ndim - 1))
        gaps = np.linalg.norm(embeddings - self.targets[rows, active], axis=-1)
        return gaps / self._units[rows, active - 1]

    def progress(self, distance: Array, passed: Array) -> Array:
        """From 0 to 1. Ground that is lost counts against it, so a lucky hit earns nothing."""
        return np.maximum(self.active(passed) - distance, 0) / self.subgoals

    def follow(self, embeddings: Array) -> Array:
        """`passed` at each frame of whole episodes `[episodes, time, dim]`."""
        passed = np.zeros(embeddings.shape[:2], np.int64)
        for time in range(1, embeddings.shape[1]):
            passed[:, time] = self.advance(embeddings[:, time], passed[:, time - 1])
        return passed
