"""Labels the demos of a hand with a wrist by tracking it, if that holds for its own episodes."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.signal import find_peaks

from subgoal_sac.core import console
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.perception.fingers import fingers_through
from subgoal_sac.perception.hand.model import HandModel
from subgoal_sac.perception.hand.tracking import track_hand
from subgoal_sac.perception.hand.training import fit_hand
from subgoal_sac.robots.pose import HEIGHT, POSITION, PoseMap

log = logging.getLogger(__name__)

LEAST_FRAMES = 200  # of warm-up; fewer do not show the hand from enough sides
TRIALS, TRIAL_FRAMES = 20, 5
# In metres, and set by hand:
WORST_ERROR = 0.03  # With more, regression on the robot's own frames does as well.
DIP = 0.03
WITHIN_REACH = 0.1  # of the fingers: what they hold, and what that is put on


class HandLabels(NamedTuple):
    poses: Array  # [demos, frames, pose]
    fingers: Array  # See `Labeller.fingers`. This one is fitted where the demos go.
    worked_on: Array  # [height, width] 1 near where the demos handle things, and 0 elsewhere


def own_hand(
    episodes: Sequence[Episode], pose_map: PoseMap, fingers: Array, rng: np.random.Generator
) -> HandModel | None:
    """From one task's warm-up, through the first camera."""
    if sum(len(episode.frames) for episode in episodes) < LEAST_FRAMES:
        return None
    size = len(episodes[0].frames[0])
    videos = [np.stack(episode.frames)[:, :, :size] for episode in episodes]
    poses = [pose_map.continuous(np.stack(episode.proprio)) for episode in episodes]
    slopes = np.diag(pose_map.basis)[POSITION, None] * fingers[:-1]
    in_metres = np.r_[slopes, [fingers[-1] - pose_map.mean[POSITION] @ slopes + (1 - size) / 2]]
    model = fit_hand(videos, np.concatenate(poses), in_metres / size, rng)
    if not (error := _own_error(model, videos, poses, rng)) < WORST_ERROR:
        log.info(
            "Tracking misses the hand by %.1f cm, so poses are read by regression.", 100 * error
        )
        return None
    log.info("The hand is tracked in 3D, to %.1f cm in the robot's own episodes.", 100 * error)
    return model


def hand_labels(
    frames: Array,
    late: Mapping[int, Array],
    model: HandModel,
    episodes: Sequence[Episode],
    pose_map: PoseMap,
) -> HandLabels:
    """`late` has the first frame that each demo which began late should have had."""
    size = frames.shape[2]
    start = np.median([pose_map.continuous(episode.proprio[0]) for episode in episodes], axis=0)
    demos = frames[:, :, :, :size]
    found = [
        track_hand(model, demo, late.get(index, demo[0])[:, :size], start)
        for index, demo in enumerate(console.track(demos, "Labelling demos", len(demos), "demos"))
    ]
    handled = [model.camera.places(_handling(each)) for each in found]
    if lost := sum(np.abs(places).max() > 0.5 for places, _ in handled):
        log.warning(
            "The hand works outside the picture in %d of the %d demos, or is lost there, so "
            "labels from video may be far off. Recorded poses avoid that, as does a camera that "
            "keeps it in view.",
            lost,
            len(found),
        )
    labels = (np.stack(found) - pose_map.mean) @ pose_map.basis.T
    pixels = size * model.camera.places(np.concatenate(found)[:, POSITION])[0] + (size - 1) / 2
    worked_on = np.zeros(frames.shape[2:4], np.float32)
    for x, y, scale in size * np.concatenate([np.c_[each] for each in handled]):
        cv2.circle(
            worked_on, (int(x + size / 2), int(y + size / 2)), round(WITHIN_REACH * scale), 1, -1
        )
    worked_on[:, size:] = 1  # Nothing tells where the hand is in other cameras.
    return HandLabels(labels, fingers_through(np.concatenate(labels), pixels), worked_on)


def _handling(poses: Array) -> Array:
    """The positions at which a demo grasps, lets go, dips or ends."""
    opened = poses[:, -1] > poses[:, -1].max() / 2
    changes = np.flatnonzero(np.diff(opened))
    dips = find_peaks(-poses[:, HEIGHT], prominence=DIP)[0]
    return poses[np.r_[changes[changes > len(poses) / 10], dips, -1], POSITION]


def _own_error(
    model: HandModel, videos: Sequence[Array], poses: Sequence[Array], rng: np.random.Generator
) -> float:
    """The median miss after a few frames. It is large if the camera moves, or sees no hand."""
    misses = []
    for index in rng.integers(len(videos), size=TRIALS):
        video, truth = videos[index], poses[index]
        first = rng.integers(max(len(video) - TRIAL_FRAMES, 1))
        span = slice(first, first + TRIAL_FRAMES)
        found = track_hand(model, video[span], video[0], truth[first])
        misses.append(np.linalg.norm((found - truth[span])[-1, POSITION]))
    return float(np.median(misses))
