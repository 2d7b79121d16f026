"""The coordinates of an object that may face any way. In them, a push that a demo shows at one
heading holds at all."""

from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array

NEAR_GOAL = 3.0  # percent of the frame's height, within which the last corrections are made


class ObjectFrame(NamedTuple):
    """The object's keypoints lie on a ring, and the first gives its heading."""

    picture: Array  # [3, 2] an affine map from the pose to the hand's place in the picture
    goal: Array  # [keypoints, 2] where the demos leave the object

    def condition(self, pose: Array, velocity: Array, keypoints: Array) -> Array:
        """The hand, its velocity and the goal, as the object sees them."""
        centre, axes = keypoints.mean(-2, keepdims=True), _axes(keypoints)
        hand = (pose @ self.picture[:2] + self.picture[2])[..., None, :] - centre
        moving = (velocity @ self.picture[:2])[..., None, :]
        misses = (self.goal - keypoints)[..., :: len(self.goal) // 2, :] @ axes
        parts = hand @ axes, moving @ axes, misses, np.tanh(misses / NEAR_GOAL)
        return np.concatenate(parts, axis=-2).reshape(*pose.shape[:-1], -1)

    def turn(self, keypoints: Array) -> Array:
        """`[..., state, state]`: takes a change of pose and keypoints into these coordinates."""
        axes, linear, count = _axes(keypoints), self.picture[:2], keypoints.shape[-2]
        blocks = np.kron(np.eye(1 + count), axes)
        blocks[..., :2, :2] = linear @ axes @ np.linalg.inv(linear)
        return blocks


def _axes(keypoints: Array) -> Array:
    """`[..., 2, 2]`, whose columns are along the heading and across it."""
    along = keypoints[..., 0, :] - keypoints.mean(-2)
    along /= np.linalg.norm(along, axis=-1, keepdims=True) + 1e-9
    return np.stack([along, along[..., ::-1] * [-1, 1]], axis=-1)
