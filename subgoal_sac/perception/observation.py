"""From a frame and the robot's proprioception to what the agent observes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Correction, Maps, Moment, Observation
from subgoal_sac.perception.camera import TrainedView, corrected
from subgoal_sac.perception.familiarity import KnownPictures
from subgoal_sac.perception.keypoints import Detector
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
    # By task, if plans have waypoints:
    detectors: Sequence[Detector] = ()
    views: Sequence[TrainedView] = ()
    pictures: Sequence[KnownPictures] = ()  # by task, in any run

    def encode(self, moments: Iterable[Moment]) -> list[Observation]:
        """The frozen encoder runs once for each frame."""
        taken: list[tuple[Moment, Array, Correction]] = []

        def frames() -> Iterator[Array]:
            for moment in moments:
                frame, proprio, task, previous, _ = moment
                self.pose_map.check(proprio, previous.pose if previous else None)
                correction = previous.correction if previous else self._correction(frame, task)
                taken.append((moment, corrected(frame, correction), correction))
                yield taken[-1][1]

        def observe(index: int, maps: Maps) -> Observation:
            moment, frame, correction = taken[index]
            found = np.zeros((0, 2)), np.zeros(0)
            if self.detectors:
                found = self.detectors[moment.task](*maps.spatial)
            features, pose = self.encoder.project(maps), self.pose_map(moment.proprio)
            obs = Observation(
                frame, features, pose, *found, correction, instruction=moment.instruction
            )
            return self.pictures[moment.task].checked(obs, moment) if self.pictures else obs

        return self.encoder.each(frames(), observe)

    def _correction(self, first_frame: Array, task: int) -> Correction:
        return self.views[task].correction(first_frame) if self.views else Correction()
