"""Draws subgoals with the frame model, which composes each from real frames."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array

KEYPOINT_STEP = 2.0  # percent of the frame's height that count as one agent step of the arm
BY_POSE = 3  # references of the robot; what they have in common is not their objects

# From the sources' frames, poses and keypoints, and the subgoals' poses and keypoints, to frames.
Network = Callable[[Array, Array, Array, Array, Array], Array]


class Views(NamedTuple):
    """Frames, and what each shows."""

    frames: Array  # [..., height, width, 3]
    poses: Array  # [..., pose] in agent steps, with a gripper from 0, which is open, to 1
    keypoints: Array  # [..., keypoints, 2]

    def take(self, rows: Array | slice) -> "Views":
        return Views(*(part[rows] for part in self))

    def distances(self, poses: Array, keypoints: Array, counted: Array) -> tuple[Array, Array]:
        """`[queries, views]`, squared: of the robot, and of the keypoints that are `counted`."""
        robot = np.square(poses[:, None] - self.poses).sum(2)
        squares = np.square((keypoints[:, None] - self.keypoints) / KEYPOINT_STEP).sum(3)
        return robot, (squares @ counted[..., None])[..., 0] / counted.sum(1, keepdims=True).clip(1)

    def sources(
        self, present: "Views", poses: Array, keypoints: Array, barred: Array | float = 0
    ) -> "Views":
        """`[subgoals, sources]`: the present, those most like each subgoal in the robot's pose, and
        the one most like it in its objects. `barred` is infinite for a view that may not serve."""
        # An object that stays where it is can be taken from the present.
        moved = np.linalg.norm(keypoints - present.keypoints, axis=2) > KEYPOINT_STEP
        robot, objects = self.distances(poses, keypoints, 1.0 * moved)
        by_pose = np.argsort(robot + objects / 8 + barred, axis=1, kind="stable")
        by_objects = (robot / 4 + objects + barred).argmin(1)
        chosen = self.take(np.c_[by_pose.take(range(BY_POSE), 1, mode="clip"), by_objects])
        pairs = zip(present, chosen, strict=True)
        return Views(*(np.concatenate([now[:, None], rest], axis=1) for now, rest in pairs))

    def drawn(self, network: Network, present: "Views", pose: Array, keypoints: Array) -> Array:
        """A subgoal's frame, with these views as the references."""
        wanted = pose[None], keypoints[None]
        (frame,) = network(*self.sources(present, *wanted), *wanted)
        return frame.round().clip(0, 255).astype(np.uint8)
