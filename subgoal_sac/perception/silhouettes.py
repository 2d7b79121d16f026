"""What the robot itself looks like at each pose, which holds in scenes that it has never seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter

from subgoal_sac.core.arrays import Array
from subgoal_sac.perception.pose_estimator import PoseEstimator, thumbnails

# Set by hand, for Meta-World's arm in scenes that it had not seen.
LEVELS = 11  # of each colour channel
CHANGE = 30  # of 255
MOVING_SHARE = 0.3  # of a colour's pixels differ from the first frame, if it is the robot's
SCENES = 0.2  # the share of tasks in which that may fail
RARE = 0.3  # pixels in a frame
NEAR = 0.7  # levels
GREY = 100
FRAMES_PER_EPISODE = 10


@dataclass
class Silhouettes:
    palette: Array  # [LEVELS ** 3] whether each colour is the robot's
    seen: list[Array] = field(default_factory=list)  # thumbnails of the robot alone
    poses: list[Array] = field(default_factory=list)
    subtracts_scene: bool = False  # whether objects in the robot's colours are allowed for

    @classmethod
    def of_what_moves(cls, tasks: Sequence[Sequence[Array]]) -> "Silhouettes":
        """From each task's random episodes, `[time, height, width, 3]` each."""
        shares = []
        for episodes in tasks:
            moved, total = np.zeros((2, LEVELS**3))
            for frames in episodes:
                frames = frames[:: -(-len(frames) // FRAMES_PER_EPISODE)]
                colours = _colours(frames)
                changed = np.abs(frames.astype(np.int16) - frames[0]).max(-1) > CHANGE
                moved += np.bincount(colours[changed], minlength=LEVELS**3)
                total += np.bincount(colours.ravel(), minlength=LEVELS**3)
            # Compression shifts colours, so one that was hardly seen is judged by its neighbours.
            near = [gaussian_filter(x.reshape([LEVELS] * 3), NEAR).ravel() for x in (moved, total)]
            doubt = RARE * FRAMES_PER_EPISODE * len(episodes)
            shares.append((moved + doubt * near[0] / (near[1] + doubt)) / (total + doubt))
        return cls(np.quantile(shares, SCENES, axis=0) > MOVING_SHARE)

    def add(self, frames: Array, poses: Array) -> None:
        self.seen.append(self.describe(frames))
        self.poses.append(poses)

    def describe(self, frames: Array) -> Array:
        ours = self.palette[_colours(frames)][..., None]
        return thumbnails(ours * (frames.astype(np.int16) - GREY))

    def for_scene(self, videos: Array) -> "Silhouettes":
        """Takes the reading in which `videos` look more familiar.

        Subtracting the scene fails where the objects move, or the robot's start varies.
        """
        options = [replace(self, subtracts_scene=each) for each in (False, True)]
        return min(options, key=lambda x: np.mean([x.uncertainty(v, v[0]) for v in videos]))

    def read(self, frames: Array, first: Array) -> Array:
        """`first` is the first frame of their episode."""
        return self._estimator(self._robot_alone(frames, first))

    def uncertainty(self, frames: Array, first: Array) -> Array:
        return self._estimator.uncertainty(self._robot_alone(frames, first))

    def _robot_alone(self, frames: Array, first: Array) -> Array:
        """What a first frame shows besides the robot at its start is the scene's."""
        scene = self.describe(first[None]) - self.seen[0][0] if self.subtracts_scene else 0
        return self.describe(frames) - scene

    @cached_property
    def _estimator(self) -> PoseEstimator:
        """Ask for it only once nothing more is added."""
        return PoseEstimator(np.concatenate(self.seen), np.concatenate(self.poses))

    def state(self) -> dict[str, object]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}


def _colours(frames: Array) -> Array:
    red, green, blue = np.moveaxis(frames // (256 // LEVELS + 1), -1, 0).astype(np.int16)
    return (red * LEVELS + green) * LEVELS + blue
