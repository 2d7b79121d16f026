"""Finds the gripper's fingers in a frame. They are too small to be read off the whole picture."""

from collections.abc import Sequence

import cv2
import numpy as np

from subgoal_sac.core.records import POSITION, Array
from subgoal_sac.imitation.wrist import WRIST

CANDIDATES = 300  # steps in which the gripper moved most, for how little the arm did
SIGHTINGS = 80  # of those, in which the picture changed in one place only
NEARLY_STILL = 0.2  # of the arm's usual step
REWEIGHTINGS = 15
# As shares of a frame's height:
SPOT = 0.036
NEAR_MISS = 0.018
CLOSE_UP = 0.18
WIDE_CLOSE_UP = 0.27
CLOSE_UP_PIXEL = 0.018
BLUR = 0.009


def locate_fingers(films: Sequence[Array], poses: Sequence[Array]) -> Array:
    """`[position + 1, 2]`: an affine map from the hand's position to its fingers' pixel."""
    moments = [
        (film, pose, t)
        for film, pose in zip(films, poses, strict=True)
        for t in range(len(pose) - 1)
    ]
    steps = np.concatenate([np.diff(pose, axis=0) for pose in poses])
    steps /= steps.std(0) + 1e-9
    alone = np.abs(steps[:, -1]) / (np.linalg.norm(steps[:, :-1], axis=1) + NEARLY_STILL)
    chosen = [moments[index] for index in np.argsort(-alone)[:CANDIDATES]]
    spots = np.array([_spot(film[t], film[t + 1]) for film, _, t in chosen])
    clearest = np.argsort(-spots[:, -1])[:SIGHTINGS]
    places = _places(np.stack([pose[t] for _, pose, t in chosen])[clearest])
    pixels, trust = spots[clearest, :2], np.ones((len(clearest), 1))
    for _ in range(REWEIGHTINGS):  # some spots are of an object that was hit
        weights = np.linalg.solve(
            places.T @ (trust * places) + np.diag([0.01, 0.01, 0.01, 0]),
            places.T @ (trust * pixels),
        )
        misses = np.linalg.norm(places @ weights - pixels, axis=1, keepdims=True)
        trust = 1 / (1 + np.square(misses / (NEAR_MISS * films[0].shape[1])))
    return weights


def close_up_share(pose: Array) -> float:
    """Hands with a wrist are filmed from near, where open fingers leave a narrow close-up."""
    return WIDE_CLOSE_UP if pose[WRIST].size else CLOSE_UP


def close_ups(frames: Array, poses: Array, fingers: Array, share: float) -> Array:
    """`[frames, dim]`: the pixels around the fingers."""
    height = frames.shape[1]
    side, pixels, found = round(share * height), round(share / CLOSE_UP_PIXEL), []
    for frame, centre in zip(frames, (_places(poses) @ fingers).clip(0, height - 1), strict=True):
        patch = cv2.getRectSubPix(frame, (side, side), centre.tolist(), patchType=cv2.CV_32F)
        patch = cv2.GaussianBlur(patch, (0, 0), BLUR * height)
        found.append(cv2.resize(patch, (pixels, pixels), interpolation=cv2.INTER_AREA))
    return np.reshape(found, (len(frames), -1)).astype(np.float16)


def _places(poses: Array) -> Array:
    return np.c_[poses[:, POSITION], np.ones(len(poses))]


def _spot(before: Array, after: Array) -> tuple[int, int, float]:
    """Where the first camera's picture changed most, and how much of the change is there."""
    change = cv2.absdiff(before, after)[:, : len(before)].max(-1).astype(np.float32)
    energy = cv2.GaussianBlur(np.square(change), (0, 0), SPOT * len(before))
    _, most, _, (x, y) = cv2.minMaxLoc(energy)
    return x, y, most / (float(energy.sum()) + 1e3)
