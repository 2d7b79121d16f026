"""Labels one task's demos with poses, from what the robot has seen of itself in that scene."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from subgoal_sac.core.records import Array
from subgoal_sac.imitation.fingers import CLOSE_UP, close_ups
from subgoal_sac.imitation.look import look_offset
from subgoal_sac.imitation.pose_estimator import PoseEstimator, thumbnails
from subgoal_sac.imitation.silhouettes import Silhouettes

MAX_POSE_FRAMES = 2400  # the fit's cost is cubic in them
WARM_UP_SHARE = 0.2  # of those, which the first episodes keep, since they range widest
NOVELTY_DEMOS = 8
MOVED = 20  # of 255
GRIPPER_RIDGE = 0.01


class Labels(NamedTuple):
    stills: Array  # as the live camera would show them
    poses: Array  # [demos, stills, proprio]
    novelty: Array  # [the first few demos, stills]


@dataclass
class Labeller:
    """With a `prior` from another run, it learns only what that gets wrong."""

    stills: Array  # [demos, stills, height, width, 3] evenly spaced through each demo
    fingers: Array | None = None  # where they are in a frame, if the robot is one hand
    close_up: float = CLOSE_UP  # its side, as a share of a frame's height
    hides_scene: bool = True  # false only in stored runs that did not
    # For each of the latest episodes:
    seen: list[Array] = field(default_factory=list)  # thumbnails
    poses: list[Array] = field(default_factory=list)  # less the prior's estimate
    grips: list[Array] = field(default_factory=list)  # close-ups, each with the gripper's reading

    def add(self, frames: Array, poses: Array, prior: Silhouettes | None) -> None:
        self.seen.append(self._describe(frames))
        self.poses.append(poses - prior.estimator(prior.describe(frames)) if prior else poses)
        if self.fingers is not None:
            near = close_ups(frames, poses, self.fingers, self.close_up)
            self.grips.append(np.c_[near, poses[:, -1]])
        while sum(map(len, self.seen)) > MAX_POSE_FRAMES:
            kept = np.cumsum([len(each) for each in self.seen]) <= WARM_UP_SHARE * MAX_POSE_FRAMES
            if (oldest := int(kept.sum())) >= len(self.seen) - 1:
                break
            del self.seen[oldest], self.poses[oldest], self.grips[oldest : oldest + 1]

    def read(
        self, films: Sequence[Array], prior: Silhouettes | None, novel: int = 0
    ) -> tuple[Array, Array]:
        """The pose in each frame of whole episodes, and the novelty of the first `novel` frames."""
        frames = np.concatenate(films)
        readers = [(prior.estimator, prior.describe(frames))] if prior else []
        if self.seen:
            own = PoseEstimator(np.concatenate(self.seen), np.concatenate(self.poses))
            readers.append((own, np.concatenate([self._describe(film) for film in films])))
        poses = np.sum([estimator(seen) for estimator, seen in readers], axis=0)
        if self.fingers is not None and self.grips:
            grips = np.concatenate(self.grips)
            gripper = PoseEstimator(grips[:, :-1], grips[:, -1:], GRIPPER_RIDGE)
            poses[:, -1:] = gripper(close_ups(frames, poses, self.fingers, self.close_up))
        return poses, np.min([estimator.novelty(seen[:novel]) for estimator, seen in readers], 0)

    def label(self, prior: Silhouettes | None, live: Array | None) -> Labels:
        """`live` holds the robot's own first frames, if the demos were filmed in another light."""
        stills, (demos, count) = self.stills, self.stills.shape[:2]
        if live is not None:
            offset = look_offset(stills[:, 0], live).round().astype(np.int16)
            stills = (stills - offset).clip(0, 255).astype(np.uint8)
        poses, novelty = self.read(list(stills), prior, NOVELTY_DEMOS * count)
        return Labels(stills, poses.reshape(demos, count, -1), novelty.reshape(-1, count))

    def _describe(self, film: Array) -> Array:
        """What has not moved since the first frame is painted over, as it would pass for a pose."""
        if not self.hides_scene:
            return thumbnails(film)
        shown = film.copy()
        for frame in shown:
            still = cv2.inRange(cv2.absdiff(frame, film[0]), (0,) * 3, (MOVED,) * 3)
            cv2.copyTo(self._usual_start, still, frame)
        return thumbnails(shown)

    @cached_property
    def _usual_start(self) -> Array:
        return np.median(self.stills[:, 0], axis=0).astype(np.uint8)

    def state(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}
