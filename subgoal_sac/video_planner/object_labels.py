"""Labels the videos of another robot, from the motion of their object alone."""

import logging
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import label

from subgoal_sac.config import Config
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.perception.appearance import changed
from subgoal_sac.perception.bodies import is_another_body
from subgoal_sac.perception.hand.model import HandModel
from subgoal_sac.perception.heatmaps import Encode
from subgoal_sac.perception.keypoints import Detector, cell_centres, keypoint_track
from subgoal_sac.perception.outline_training import SHARP, fit_hand_reader
from subgoal_sac.robots.pose import HEIGHT, POSITION
from subgoal_sac.robots.robot import Robot
from subgoal_sac.video_planner import retargeting
from subgoal_sac.video_planner.retargeting import Hand

log = logging.getLogger(__name__)

NEAREST = 0.02  # the quantile of the hand's heights, or distances, that is taken for its limit
SAME_ROBOT = "If they do show this robot, pass --config.demos.robot=same."


def shows_another_robot(config: Config, demos: Array, videos: Sequence[Array]) -> bool:
    """`videos` are the robot's own random episodes, if it has had any."""
    if config.demos.robot == "auto":
        judged = bool(config.demos.path and videos)
        if not (judged and is_another_body(demos, videos)):
            return False
    elif config.demos.robot == "same":
        return False
    if not config.follows:  # Only a follower can try the guesses at the labels.
        raise UserError(
            f"The demos show another robot, so they need base_policy=follow. {SAME_ROBOT}"
        )
    log.info("The demos show another robot, so only their object's motion is used (demos.robot).")
    return True


def object_tracks(detector: Detector, demos: Array, firsts: Array, encode: Encode) -> Array:
    """`firsts` are the live camera's first frames."""
    starts = np.stack([detector(*maps)[0] for maps in encode(firsts)])
    tracks = (retargeting.from_a_start(keypoint_track(detector, encode(d)), starts) for d in demos)
    return np.stack(list(map(retargeting.without_jumps, tracks)))


def guessed_labels(
    demos: Array,
    tracks: Array,
    videos: Sequence[Array],
    poses: Sequence[Array],
    robot: Robot,
    hand_model: HandModel | None,
    detector: Detector,
    encode: Encode,
) -> Array:
    """`[guesses, demos, frames, pose]`, from warm-up's `videos` and `poses`."""
    assert robot.dynamics
    if not (moving := retargeting.moving_keypoints(tracks)).any():
        raise UserError(
            "The demos show another robot, and no object that it moves. Objects are found by how "
            f"their starts differ. {SAME_ROBOT}"
        )
    firsts = tracks[:, 0, moving].mean(1)
    off_centre = np.nanmedian(_centres(demos, firsts) - firsts, axis=0)
    courses = list(map(retargeting.course, tracks[:, :, moving], firsts + off_centre))
    start, gripper = np.median([each[0] for each in poses], axis=0), robot.dynamics.gripper
    arms = [each[:, robot.dynamics.arm > 0] for each in poses]
    if hand_model:
        paths = list(retargeting.grasps(_in_space(hand_model, poses, start, robot), courses))
        mean, gains = robot.pose_map.mean[POSITION], np.diag(robot.pose_map.basis)[POSITION]
        paths = [np.dstack([(each[..., :-1] - mean) * gains, each[..., -1]]) for each in paths]
    elif reader := fit_hand_reader(videos, arms, encode):
        hand = Hand(np.c_[reader.picture, [0, 0, 1]].T, start[:2])
        objects = [keypoint_track(detector, encode(video))[:, moving].mean(1) for video in videos]
        gaps = np.concatenate(arms) @ reader.picture[:2] + reader.picture[2] - np.vstack(objects)
        contact = np.nanquantile(np.linalg.norm(gaps - off_centre, axis=1), NEAREST)
        paths = [*retargeting.grasps(hand, courses)] if gripper.size else []
        paths.append(retargeting.push(hand, courses, contact))
    else:
        raise UserError(
            "The demos show another robot. Learning from those needs a robosuite or LIBERO hand "
            f"that a fixed camera sees, or a small hand that moves in a plane. {SAME_ROBOT}"
        )
    found = np.stack(paths)
    labels = np.tile(start, (*found.shape[:3], 1))
    labels[..., : found.shape[3] - 1] = found[..., :-1]
    if gripper.size:
        labels[..., -1] = np.where(found[..., -1], gripper[1], gripper[0])
    return labels


def _centres(demos: Array, places: Array) -> Array:
    """Of the object that lies at each of `places` in a first frame. Keypoints may be on its rim."""
    empty, pixels = (
        np.median([*demos[:, 0], *demos[:, -1]], axis=0),
        cell_centres(*demos.shape[2:4]),
    )
    centres = []
    for first, place in zip(demos[:, 0], places, strict=True):
        parts = label(changed(first, empty, SHARP))[0].ravel()
        nearest = np.where(parts, np.linalg.norm(pixels - place, axis=1), np.inf).argmin()
        centres.append(pixels[parts == parts[nearest]].mean(0))
    return np.stack(centres)


def _in_space(hand_model: HandModel, poses: Sequence[Array], start: Array, robot: Robot) -> Hand:
    axes, centre, focal = (each.numpy().astype(float) for each in hand_model.camera)
    lens = np.array([[100 * focal, 0, 50], [0, 100 * focal, 50], [0, 0, 1]])
    heights = robot.pose_map.in_raw_units(np.concatenate(poses))[:, HEIGHT]
    position = robot.pose_map.in_raw_units(start)[POSITION]
    return Hand(lens @ np.c_[axes, -axes @ centre], position, np.quantile(heights, NEAREST))
