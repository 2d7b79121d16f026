"""Reads the robot's pose off the encoder's fine map, from what the robot has seen of itself."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.perception.fingers import CLOSE_UP, close_ups
from subgoal_sac.perception.gripper_reader import GripperReader
from subgoal_sac.perception.pose_estimator import ExtrapolatingEstimator, thumbnails
from subgoal_sac.perception.silhouettes import Silhouettes
from subgoal_sac.robots.pose import POSITION

# Set by the reader's error on the robot's own held-out episodes.
MAX_POSE_FRAMES = 2400  # the fit's cost is cubic in them
WARM_UP_SHARE = 0.2  # of those, which the first episodes keep, since they range widest
CHANNELS = 8
MOVED = 20  # of 255


class EncodedVideo(NamedTuple):
    """Frames of one episode, as a reader takes them."""

    frames: Array
    first: Array  # the frame with which the episode began
    maps: Array  # [frames, height, width, channels] principal components of the fine map
    thumbnails: Array  # [frames, dim] of what has moved since the episode began


@dataclass
class PoseReader:
    """That of one task's scene. With a `prior` from another run, it learns only its errors."""

    channels: Array  # [fine channels, components]
    usual_start: Array  # the median map of first frames
    fingers: Array | None = None  # where they are in a frame, if the robot is one hand
    close_up: float = CLOSE_UP  # its side, as a share of a frame's height
    prior: Silhouettes | None = None
    # For each of the latest episodes:
    seen: list[Array] = field(default_factory=list)  # thumbnails
    poses: list[Array] = field(default_factory=list)  # less the prior's estimate
    grips: list[Array] = field(default_factory=list)  # close-ups
    openings: list[Array] = field(default_factory=list)  # the gripper's readings

    @classmethod
    def of_scene(cls, firsts: Iterable[Array], others: Iterable[Array]) -> "PoseReader":
        """From the fine maps of some first frames, and of some later ones."""
        starts = np.stack(list(firsts))
        usual, covariance = np.median(starts, axis=0), np.zeros((starts.shape[3],) * 2)
        for each in others:
            change = cv2.blur(each - usual, (4, 4))[::4, ::4].reshape(-1, starts.shape[3])
            covariance += change.T @ change
        channels = np.linalg.eigh(covariance)[1][:, -CHANNELS:].astype(np.float32)
        return cls(channels, usual @ channels)

    def encode(
        self, frames: Array, first: Array, fine: Iterable[Array], blurred: bool = False
    ) -> EncodedVideo:
        """What has not moved since `first` is left out of thumbnails: it would pass for a pose.

        In a `blurred` video, as many a generated one is, what stands still may be a pixel off.
        """
        near = np.ones((3, 3) if blurred else (1, 1))
        low, high = cv2.erode(first, near), cv2.dilate(first, near)
        maps = np.stack([np.tensordot(each, self.channels, 1) for each in fine])
        height, width = maps.shape[1:3]
        moved = []
        for frame in frames:
            gaps = cv2.add(cv2.subtract(frame, high), cv2.subtract(low, frame))
            changed = (cv2.inRange(gaps, (0, 0, 0), (MOVED,) * 3) == 0).astype(np.float32)
            cells = cv2.resize(changed, (width, height), interpolation=cv2.INTER_AREA) > 0
            moved.append(cv2.dilate(cells.view(np.uint8), np.ones((3, 3))))
        small = thumbnails(np.array(moved)[..., None] * (maps - self.usual_start))
        # Only close-ups need the maps themselves, which take much memory.
        kept = maps[..., : 0 if self.fingers is None else None].astype("f2")
        return EncodedVideo(frames, first, kept, small)

    def add(self, video: EncodedVideo, poses: Array) -> None:
        vars(self).pop("_estimators", None)
        self.seen.append(video.thumbnails)
        guess = self.prior.read(video.frames, video.first) if self.prior else 0
        self.poses.append(poses - guess)
        if self.fingers is not None:
            self.grips.append(self._close_ups(video, poses))
            self.openings.append(poses[:, -1])
        while sum(map(len, self.seen)) > MAX_POSE_FRAMES:
            kept = np.cumsum([len(each) for each in self.seen]) <= WARM_UP_SHARE * MAX_POSE_FRAMES
            if (oldest := int(kept.sum())) >= len(self.seen) - 1:
                break
            for each in self.seen, self.poses, self.grips, self.openings:
                del each[oldest : oldest + 1]

    def read(self, video: EncodedVideo) -> Array:
        """`[frames, pose]`."""
        arm, gripper = self._estimators
        parts = [self.prior.read(video.frames, video.first)] if self.prior else []
        poses = np.sum([*parts, arm(video.thumbnails)] if arm else parts, axis=0)
        if gripper:
            poses[:, -1] = gripper(self._close_ups(video, poses))
        return poses

    def uncertainty(self, videos: Sequence[EncodedVideo]) -> Array:
        """For each of their frames, from 0 to 1: how unlike the robot's own frames it is."""
        arm, parts = self._estimators[0], []
        if arm:
            parts.append(arm.uncertainty(np.concatenate([video.thumbnails for video in videos])))
        if self.prior:
            doubts = [self.prior.uncertainty(video.frames, video.first) for video in videos]
            parts.append(np.concatenate(doubts))
        return np.min(parts, axis=0)

    @cached_property
    def _estimators(self) -> tuple[ExtrapolatingEstimator | None, GripperReader | None]:
        """Of the whole pose, and of the gripper alone."""
        if not self.seen:
            return None, None
        seen, poses = np.concatenate(self.seen), np.concatenate(self.poses)
        # Where a hand is in the picture says nothing of how it is turned.
        trending = slice(None) if self.fingers is None else POSITION
        arm = ExtrapolatingEstimator(seen, poses, self.channels.shape[1], trending)
        if not self.grips:
            return arm, None
        return arm, GripperReader(np.concatenate(self.grips), np.concatenate(self.openings))

    def _close_ups(self, video: EncodedVideo, poses: Array) -> Array:
        assert self.fingers is not None
        scale = video.maps.shape[1] / video.frames.shape[1]
        return close_ups(video.maps, poses, scale * self.fingers, self.close_up)

    def state(self) -> dict[str, Any]:
        parts = {each.name: getattr(self, each.name) for each in fields(self)}
        return parts | {"prior": self.prior and self.prior.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "PoseReader":
        parts: dict[str, Any] = state | {"prior": state["prior"] and Silhouettes(**state["prior"])}
        return cls(**parts)
