"""Where the objects are against the hand, with no calibration of the camera.

A network could work that out from the pose and the keypoints, but it is a small difference of two
large values, and it decides every grasp and every push.
"""

from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import JITTER
from subgoal_sac.core.regression import ridge
from subgoal_sac.video_planner.prior import Prior

# In percent of the frame's height. Larger offsets and moves all look alike.
NEAR, QUICK = 8.0, 3.0


class Contact(NamedTuple):
    """Where the hand would have each keypoint, by the moments at which the demos move it."""

    weights: Array  # [keypoints, pose + 1, 2]
    moves: Array  # [keypoints] false for one that the demos leave where it is

    @classmethod
    def of(cls, prior: Prior) -> "Contact":
        poses, tracks = prior.paths[:, 1:] * prior.scale, prior.tracks
        inputs = np.c_[poses.reshape(-1, poses.shape[2]), np.ones(poses[..., 0].size)]
        speeds = np.linalg.norm(np.diff(tracks, axis=1), axis=-1).reshape(len(inputs), -1)
        places = tracks[:, 1:].reshape(len(inputs), tracks.shape[2], 2)
        weights = np.zeros((tracks.shape[2], inputs.shape[1], 2))
        for keypoint in np.flatnonzero(moves := prior.travel > JITTER):
            trust = np.square(speeds[:, keypoint, None].clip(max=QUICK))
            penalty = np.r_[np.full(len(prior.scale), 0.05), 1e-9] * trust.sum()
            weights[keypoint] = ridge(inputs, places[:, keypoint], penalty, trust)
        weights[:, :-1] *= prior.scale[:, None]
        return cls(weights, moves)

    def inputs(self, pose: Array, keypoints: Array, motion: Array) -> dict[str, Array]:
        """SAC's, for any leading axes. `motion` is that of the keypoints in the last agent step."""
        held = np.einsum("...p,kpd->...kd", pose, self.weights[:, :-1]) + self.weights[:, -1]
        parts = {"off_hand": (keypoints - held) / NEAR, "motion": motion / QUICK}
        return {
            name: (np.tanh(part) * self.moves[:, None]).reshape(
                *pose.shape[:-1], self.moves.size * 2
            )
            for name, part in parts.items()
        }
