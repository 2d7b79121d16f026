"""From a frame and the robot's proprioception to what the agent observes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Maps, Observation
from subgoal_sac.perception.keypoints import KeypointDetector
from subgoal_sac.robots.pose import PoseMap

T = TypeVar("T")


class MapEncoder(Protocol):
    """A frozen encoder, and the projection of its coarse map."""

    def each(self, frames: Iterable[Array], use: Callable[[int, Maps], T]) -> list[T]: ...

    def project(self, maps: Maps) -> Array: ...

    def features(self, frames: Iterable[Array]) -> Array: ...


@dataclass(frozen=True)
class ObservationEncoder:
    encoder: MapEncoder
    pose_map: PoseMap
    detectors: Sequence[KeypointDetector] = ()  # by task, if plans have waypoints

    def encode(self, moments: Iterable[tuple[Array, Array, int]]) -> list[Observation]:
        """The frozen encoder runs once for each frame."""
        taken: list[tuple[Array, Array, int]] = []

        def frames() -> Iterator[Array]:
            for moment in moments:
                taken.append(moment)
                yield moment[0]

        def observe(index: int, maps: Maps) -> Observation:
            frame, proprio, task = taken[index]
            found = np.zeros((0, 2)), np.zeros(0)
            if self.detectors:
                found = self.detectors[task](*maps.spatial)
            return Observation(frame, self.encoder.project(maps), self.pose_map(proprio), *found)

        return self.encoder.each(frames(), observe)
