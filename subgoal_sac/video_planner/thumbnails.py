"""What stands for the pose where none is known: the principal components of a frame's thumbnail."""

from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.video_planner.drawing import Views

SIZE, COMPONENTS = 16, 24


def thumbnails(frames: Array) -> Array:
    """`[frames, dim]`: the sums of each of a few cells."""
    small = frames.astype(np.float32)
    for axis in 1, 2:
        small = np.add.reduceat(small, np.arange(SIZE) * frames.shape[axis] // SIZE, axis)
    return small.reshape(len(frames), -1)


class Thumbnails(NamedTuple):
    """A unit is half of the usual distance from one keyframe to the next, like an agent step."""

    mean: Array
    basis: Array  # [dim, components]

    @classmethod
    def of(cls, clips: Array) -> "Thumbnails":
        small = np.stack([thumbnails(clip) for clip in clips])
        mean = small.mean((0, 1))
        axes = np.linalg.svd(np.concatenate(small) - mean, full_matrices=False)[2][:COMPONENTS].T
        return cls(
            mean, 2 * axes / max(np.linalg.norm(np.diff(small @ axes, axis=1), axis=2).mean(), 1)
        )

    def __call__(self, frames: Array) -> Array:
        return (thumbnails(frames) - self.mean) @ self.basis

    def videos(self, clips: Array) -> list[Views]:
        return [Views(clip, self(clip), np.zeros((len(clip), 0, 2))) for clip in clips]
