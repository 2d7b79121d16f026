"""What is fitted once for a task's scene: its object keypoints, and its labeller's channels."""

from collections.abc import Sequence

import numpy as np
import torch

from subgoal_sac.config import KeypointsConfig
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.hardware import CPU
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.perception.heatmaps import Encode
from subgoal_sac.perception.keypoint_training import fit_keypoints
from subgoal_sac.perception.keypoints import KeypointDetector, keypoint_track
from subgoal_sac.perception.labeller import Labeller
from subgoal_sac.perception.object_pixels import object_masks

# Set by looking at the keypoints on the demos of the tasks that the method was tuned on.
SAMPLES = 16  # frames of each kind that a labeller's channels are chosen on
MOST_DEMOS = 20
JUMP = 2.0  # percent of the frame's height
UNSTEADY = 0.12  # of the frames
FIRST_STEPS = 5
RESTING = 0.3  # of the videos, in whose first steps an object must be seen to stay
FALLING, LEAST_VIDEOS = 0.6, 5  # or to fall in the same way, if there are enough to tell
APPROACH = 4  # in the first of this many parts of a demo, the robot is taken to touch nothing


def fit_detector(
    firsts: Array,
    demos: Array,
    videos: Sequence[Array],
    encode: Encode,
    config: KeypointsConfig,
    rng: np.random.Generator,
    worked_on: Array | float = 1.0,
    foreign: bool = False,
    device: torch.device = CPU,
) -> KeypointDetector:
    """`firsts` are live first frames, and `videos` are the robot's random episodes, if any.
    Only the objects in the pixels that are `worked_on` get keypoints.

    The robot of `foreign` demos would pass for an object in their first frames. Only they can teach
    the keypoints to ignore it, so more of each is pasted over the objects.
    """
    length = max(demos.shape[1] // (2 if foreign else APPROACH), 2)
    approaches = list(demos[: len(videos) or None, :length])
    starts = firsts if foreign else np.concatenate([firsts, demos[:MOST_DEMOS, 0]])
    moving, ends = [*videos, *approaches], firsts if foreign else demos[:MOST_DEMOS, -1]
    objects = object_masks(starts, moving, ends) * worked_on
    detector = fit_keypoints(starts, objects, moving, encode, config, rng, device)
    steady = _steady(detector, demos[:MOST_DEMOS, : demos.shape[1] // 3], encode)
    resting = _resting(detector, videos or approaches, encode, random=bool(videos))
    return detector._replace(on_objects=detector.on_objects & steady & resting)


def _steady(detector: KeypointDetector, videos: Array, encode: Encode) -> Array:
    """False for up to half of the keypoints, if they jump about as the robot passes.

    One that lies on a straight edge slides along it when part of the edge is hidden. One that the
    `videos` never show is false too, since no plan could make sense of a sighting.
    """
    if videos.shape[1] < 3:
        return detector.on_objects
    tracks = np.stack([keypoint_track(detector, encode(video)) for video in videos])
    bends = np.linalg.norm(np.diff(tracks, 2, axis=1), axis=-1)
    jumps = (bends > JUMP).sum((0, 1)) / np.isfinite(bends).sum((0, 1)).clip(1)
    return (jumps <= max(UNSTEADY, np.median(jumps))) & np.isfinite(tracks).any((0, 1, 3))


def _resting(
    detector: KeypointDetector, videos: Sequence[Array], encode: Encode, random: bool
) -> Array:
    """False for keypoints that leave as soon as the robot does.

    A robot whose start varies passes for an object in first frames. What moves alike in all
    `random` videos is not the robot, but an object that begins in the air.
    """
    pairs = np.stack(
        [video[[0, min(FIRST_STEPS, len(video) - 1)]] for video in videos[:MOST_DEMOS]]
    )
    found = np.stack([detector(*maps)[0] for maps in encode(np.concatenate(pairs))])
    moves = found[1::2] - found[::2]
    still, alike = (
        (np.linalg.norm(moves - usual, axis=-1) < JUMP).mean(0)
        for usual in (0, np.median(moves, axis=0))
    )
    return (still >= RESTING) | (random & (len(moves) >= LEAST_VIDEOS) & (alike >= FALLING))


def new_labeller(demos: Array, encode: Encode, inherited: Labeller | None = None) -> Labeller:
    firsts = (fine for fine, _ in encode(demos[:SAMPLES, 0]))
    if inherited:
        return inherited.in_scene(firsts)
    moments = keyframes(np.arange(demos.shape[1]), 2 * SAMPLES)
    later = demos[np.arange(len(moments)) % len(demos), moments]
    return Labeller.of_scene(firsts, (fine for fine, _ in encode(later)))
