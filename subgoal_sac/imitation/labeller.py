"""Labels one task's demos with poses, from what the robot has seen of itself in that scene."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.records import Array
from subgoal_sac.imitation.look import look_offset
from subgoal_sac.imitation.pose_estimator import PoseEstimator, thumbnails
from subgoal_sac.imitation.silhouettes import Silhouettes

MAX_POSE_FRAMES = 2400  # the fit's cost is cubic in them
WARM_UP_SHARE = 0.2  # of those, which the first episodes keep, since they range widest
NOVELTY_DEMOS = 8


class Labels(NamedTuple):
    stills: Array  # as the live camera would show them
    poses: Array  # [demos, stills, proprio]
    novelty: Array  # [the first few demos, stills]


@dataclass
class Labeller:
    """With a `prior` from another run, it learns only what that gets wrong."""

    stills: Array  # [demos, stills, height, width, 3] evenly spaced through each demo
    seen: list[Array] = field(default_factory=list)  # thumbnails of each of the latest episodes
    poses: list[Array] = field(default_factory=list)  # less the prior's estimate

    def add(self, frames: Array, poses: Array, prior: Silhouettes | None) -> None:
        self.seen.append(thumbnails(frames))
        self.poses.append(poses - prior.estimator(prior.describe(frames)) if prior else poses)
        while sum(map(len, self.seen)) > MAX_POSE_FRAMES:
            kept = np.cumsum([len(each) for each in self.seen]) <= WARM_UP_SHARE * MAX_POSE_FRAMES
            if (oldest := int(kept.sum())) >= len(self.seen) - 1:
                break
            del self.seen[oldest], self.poses[oldest]

    def read(self, frames: Array, prior: Silhouettes | None, novel: int = 0) -> tuple[Array, Array]:
        """The pose in each frame, and the novelty of the first `novel` ones."""
        readers = [(prior.estimator, prior.describe(frames))] if prior else []
        if self.seen:
            own = PoseEstimator(np.concatenate(self.seen), np.concatenate(self.poses))
            readers.append((own, thumbnails(frames)))
        poses = np.sum([estimator(seen) for estimator, seen in readers], axis=0)
        return poses, np.min([estimator.novelty(seen[:novel]) for estimator, seen in readers], 0)

    def label(self, prior: Silhouettes | None, live: Array | None) -> Labels:
        """`live` holds the robot's own first frames, if the demos were filmed in another light."""
        stills, (demos, count) = self.stills, self.stills.shape[:2]
        if live is not None:
            offset = look_offset(stills[:, 0], live).round().astype(np.int16)
            stills = (stills - offset).clip(0, 255).astype(np.uint8)
        poses, novelty = self.read(np.concatenate(stills), prior, NOVELTY_DEMOS * count)
        return Labels(stills, poses.reshape(demos, count, -1), novelty.reshape(-1, count))
