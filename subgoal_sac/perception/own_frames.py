"""The robot's own frames and poses, from which its labeller learns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.perception.labeller import EncodedVideo

MAX_FRAMES = 2400  # The cost of a fit is cubic in them.
WARM_UP_SHARE = 0.2  # of those, which the first episodes keep, since they range widest
LENT_FRAMES = 1000
ROUGH_SHARE = 0.5  # of the episodes


@dataclass
class OwnFrames:
    videos: list[Array] = field(default_factory=list)
    poses: list[Array] = field(default_factory=list)
    borrowed: int = 0  # the first episodes, if they are another run's. They go once outnumbered.
    _encoded: list[EncodedVideo] = field(default_factory=list)

    def add(self, frames: Array, poses: Array) -> None:
        self.videos.append(frames)
        self.poses.append(poses.astype(np.float32))
        if 2 * sum(map(len, self.videos[: self.borrowed])) < sum(map(len, self.videos)):
            self._drop(slice(self.borrowed))
            self.borrowed = 0
        while (ends := np.cumsum([len(each) for each in self.videos]))[-1] > MAX_FRAMES:
            if (oldest := int((ends <= WARM_UP_SHARE * MAX_FRAMES).sum())) >= len(ends) - 1:
                break
            self._drop(slice(oldest, oldest + 1))
            self.borrowed -= oldest < self.borrowed

    def encoded(self, encode: Callable[[Array], EncodedVideo]) -> list[EncodedVideo]:
        self._encoded += map(encode, self.videos[len(self._encoded) :])
        return self._encoded

    @classmethod
    def borrowed_from(cls, tasks: Sequence["OwnFrames"]) -> "OwnFrames":
        """As many as another run needs to begin with."""
        videos, poses = [x for t in tasks for x in t.videos], [x for t in tasks for x in t.poses]
        every = -(-sum(map(len, videos)) // LENT_FRAMES)
        return cls([x[::every].copy() for x in videos], [x[::every] for x in poses], len(videos))

    def _drop(self, episodes: slice) -> None:
        del self.videos[episodes], self.poses[episodes], self._encoded[episodes]


def roughened(frames: Array, rng: np.random.Generator) -> Array:
    """Some episodes get the light, blur and compression that a user's videos may have."""
    if rng.random() > ROUGH_SHARE:
        return frames
    gains, gamma = np.exp(rng.normal(0, 0.06) + rng.normal(0, 0.02, 3)), np.exp(rng.normal(0, 0.05))
    light = (255 * gains * np.linspace(0, 1, 256)[None, :, None] ** gamma).clip(0, 255).astype("u1")
    blur, quality = rng.uniform(0.2, 0.7), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 95))]
    soft = (cv2.LUT(cv2.GaussianBlur(frame, (0, 0), blur), light) for frame in frames)
    files = (cv2.imencode(".jpg", frame, quality)[1] for frame in soft)
    return np.array([cv2.imdecode(file, cv2.IMREAD_COLOR) for file in files])
