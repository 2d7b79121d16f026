"""Plans from a model that gives only frames, watched by a guard."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from subgoal_sac.agent import Planner
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Plan, Situation, Waypoints
from subgoal_sac.video_planner.adapter import Adapter
from subgoal_sac.video_planner.guard import Guard

# A video that begins with the given frame, for the episode's instruction if it has one.
Draw = Callable[[Array, np.random.Generator, str], Array]
Read = Callable[[Array, Situation, np.random.Generator], tuple[Plan, str]]  # with a fault, or ""


@dataclass(frozen=True)
class FramePlanner:
    draw: Draw
    read: Read
    fallback: Planner | None  # takes over when the guard refuses; without it there is no guard
    redraws: int

    def plan(self, situation: Situation, rng: np.random.Generator) -> Plan:
        refusals: tuple[str, ...] = ()
        while True:
            video = self.draw(situation.frame, rng, situation.instruction)
            plan, fault = self.read(video, situation, rng)
            if not (fault and self.fallback):
                return replace(plan, refusals=refusals)
            refusals += (fault,)
            if len(refusals) > self.redraws:
                return replace(self.fallback.plan(situation, rng), refusals=refusals)


@dataclass(frozen=True)
class DemoKeyframes:
    """A random demo's keyframes, for a run without poses."""

    clips: Array
    features: Array

    def plan(self, situation: Situation, rng: np.random.Generator) -> Plan:
        demo = rng.integers(len(self.clips))
        return _keyframes_alone(self.clips[demo], self.features[demo], generated=False)


@dataclass(frozen=True)
class KeyframeReader:
    """Takes only features from generated keyframes, for a run without poses."""

    encode: Callable[[Array], Array]
    adapter: Adapter
    guard: Guard

    def __call__(
        self, clip: Array, situation: Situation, rng: np.random.Generator
    ) -> tuple[Plan, str]:
        return keyframe_plan(clip, self.encode, self.adapter), self.guard.fault(clip)


def keyframe_plan(clip: Array, encode: Callable[[Array], Array], adapter: Adapter | None) -> Plan:
    features = encode(clip)
    if adapter:
        features = np.concatenate([features[:1], adapter(features[1:])])
    return _keyframes_alone(clip, features, generated=True)


def _keyframes_alone(frames: Array, features: Array, generated: bool) -> Plan:
    return Plan(frames, features, np.arange(len(frames)), Waypoints.empty(len(frames)), generated)
