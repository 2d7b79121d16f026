"""Finds the gripper's fingers in a frame, from the steps in which only they move."""

from collections.abc import Sequence

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.regression import robust_ridge
from subgoal_sac.robots.pose import HEIGHT, POSITION

# Set by looking at the sightings of Meta-World's and robosuite's hands.
CANDIDATES = 300  # steps in which the gripper moved most, for how little the arm did
SIGHTINGS = 80  # of those, in which the picture changed in one place only
NEARLY_STILL = 0.2  # of the arm's usual step
# As shares of a frame's height:
SPOT = 0.036
NEAR_MISS = 0.018


def locate_fingers(videos: Sequence[Array], poses: Sequence[Array]) -> Array:
    """`[position + 1, 2]`: an affine map from the hand's position to its fingers' pixel."""
    moments = [
        (video, pose, t)
        for video, pose in zip(videos, poses, strict=True)
        for t in range(len(pose) - 1)
    ]
    steps = np.concatenate([np.diff(pose, axis=0) for pose in poses])
    steps /= steps.std(0) + 1e-9
    alone = np.abs(steps[:, -1]) / (np.linalg.norm(steps[:, :-1], axis=1) + NEARLY_STILL)
    chosen = [moments[index] for index in np.argsort(-alone)[:CANDIDATES]]
    spots = np.array([_spot(video[t], video[t + 1]) for video, _, t in chosen])
    clearest = np.argsort(-spots[:, -1])[:SIGHTINGS]
    held = np.stack([pose[t] for _, pose, t in chosen])[clearest]
    return fingers_through(held, spots[clearest, :2], NEAR_MISS * videos[0].shape[1])


def fingers_through(poses: Array, pixels: Array, near: float = np.inf) -> Array:
    """The same map from sightings. One that is not `near` it may be of an object that was hit."""
    return robust_ridge(_places(poses), pixels, np.array([0.01, 0.01, 0.01, 0]), near)


def finger_places(fingers: Array, height: int, poses: Array) -> Array:
    """`[..., 2]` in percent of the frame's `height`, as keypoints are."""
    return (poses[..., POSITION] @ fingers[:-1] + fingers[-1] + 0.5) * 100 / height


def sliding(fingers: Array, height: int, size: int) -> Array:
    """`[2, size]`: the level move of the hand that shifts it by one percent, across and down."""
    moves = np.zeros((2, size))
    moves[:, :HEIGHT] = np.linalg.pinv(fingers[:HEIGHT] * 100 / height)
    return moves


def _places(poses: Array) -> Array:
    return np.c_[poses[:, POSITION], np.ones(len(poses))]


def _spot(before: Array, after: Array) -> tuple[int, int, float]:
    """Where the first camera's picture changed most, and how much of the change is there."""
    change = cv2.absdiff(before, after)[:, : len(before)].max(-1).astype(np.float32)
    energy = cv2.GaussianBlur(np.square(change), (0, 0), SPOT * len(before))
    _, most, _, (x, y) = cv2.minMaxLoc(energy)
    return x, y, most / (float(energy.sum()) + 1e3)
