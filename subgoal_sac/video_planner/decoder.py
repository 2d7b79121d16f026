"""Draws the frame of a subgoal from its pose and keypoints."""

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.video_planner.prior import Prior

# Set by looking at the generated frames.
NEIGHBOURS = 3
REACH = 9.0  # percent of the frame's height that move with a keypoint
BACKGROUND = 0.1  # the weight of standing still, against 1 at a keypoint
POSE_STEP = 2.0  # percent of the frame's height that count as much as one agent step of the arm


def decode(prior: Prior, clips: Array, pose: Array, keypoints: Array) -> Array:
    """Kernel regression on the demos' keyframes, each warped so that its keypoints lie on ours."""
    poses, tracks = (np.concatenate(x[:, prior.times]) for x in (prior.paths, prior.tracks))
    units = POSE_STEP * np.where(prior.scale > 0, prior.scale, 1)
    squares = np.square((poses - pose) * units).sum(1)
    squares += np.square(tracks - keypoints).sum((1, 2)) / max(len(keypoints), 1)
    nearest = np.argsort(squares, kind="stable")[:NEIGHBOURS]
    weights = (1 / (squares[nearest] + 1) ** 2).astype(np.float32)
    height, width = clips.shape[2:4]
    pixels, rows, columns = height / 100, np.arange(height), np.arange(width)
    across, down = (
        np.exp(-np.square(((axis + 0.5) / pixels - centres[:, None]) / REACH) / 2)
        for axis, centres in zip((columns, rows), keypoints.T, strict=True)
    )
    total = down.T @ across + BACKGROUND
    frame = np.zeros((height, width, 3), np.float32)
    for index, weight in zip(nearest, weights / weights.sum(), strict=True):
        x, y = (
            (down.T * shift) @ across / total for shift in pixels * (tracks[index] - keypoints).T
        )
        x, y = (
            (columns + x).round().clip(0, width - 1),
            (rows[:, None] + y).round().clip(0, height - 1),
        )
        source = clips[divmod(index, clips.shape[1])].reshape(-1, 3)
        frame += weight * source.take((y * width + x).astype(int), axis=0)
    return frame.round().astype(np.uint8)
