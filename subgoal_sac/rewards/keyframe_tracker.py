"""Tracks keyframes by their distance in a learned embedding, where there are no waypoints."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Event, Observation, Plan, Tracking

MIN_SEGMENT = 0.25  # of the mean segment; near-equal keyframes would blow distances up


class TargetTracker:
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


@dataclass(frozen=True)
class KeyframeTracker:
    """The agent's tracker. Its targets are the demos', so it never asks for a new plan."""

    embed: Callable[[Array], Array]
    targets: TargetTracker

    def start(self, obs: Observation, plan: Plan) -> Tracking:
        return self._tracking(obs, self.embed(obs.features[None]), np.zeros(1, int))

    def step(self, tracking: Tracking, obs: Observation, plan: Plan) -> tuple[Tracking, Event]:
        embedding = self.embed(obs.features[None])
        passed = self.targets.advance(embedding, np.array([tracking.passed]))
        event = Event.ADVANCE if passed[0] > tracking.passed else Event.KEEP
        return self._tracking(obs, embedding, passed), event

    def _tracking(self, obs: Observation, embedding: Array, passed: Array) -> Tracking:
        distance = self.targets.distance(embedding, passed)
        count, progress = int(passed[0]), float(self.targets.progress(distance, passed)[0])
        visible = np.zeros(0, bool)
        return Tracking(obs.keypoints, visible, count, count, float(distance[0]), progress=progress)
