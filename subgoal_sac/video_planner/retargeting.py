"""From an object's motion in another robot's videos to ways in which this hand may cause it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array, interpolate, smoothed
from subgoal_sac.core.plans import JITTER, goes_furthest

# Set by hand, on Lift and on a toy task.
JUMP = 10.0  # percent of the height in a frame, and one more for each since a keypoint was seen
BESIDE_COURSE = 15.0  # percent; an object further from the one that moves plays no part
GRASP_HEIGHT = 0.012  # metres above the lowest that the hand has been
PUT_DOWN = 0.045, 0.0  # metres above where an object was grasped: on another, or on the table
HOVER = 0.08  # metres
RUN_UP = 1.5  # times the distance of contact
# The shares of the approach by which the hand is beside the object, at it, and closing:
BESIDE, ARRIVED, CLOSING = 0.55, 0.85, 0.9
LETTING_GO = 0.1  # of a demo


class Course(NamedTuple):
    places: Array  # [frames, 2] of the object, in percent of the frame's height
    begins: int  # the last frame in which it is at rest


class Hand(NamedTuple):
    """In the units of `projection`: metres for a hand with a height."""

    projection: Array  # [3, position + 1] to its place in the picture, in homogeneous coordinates
    start: Array  # [position]
    lowest: float | None = None  # the height of the table, unless the hand keeps to a plane

    def at(self, places: Array, guesses: Array, trust: tuple[float, ...]) -> Array:
        """The positions that are seen at `places`, and are otherwise nearest to the `guesses`."""
        rows = self.projection[:2] - places[..., None] * self.projection[2]
        rows /= np.linalg.norm(rows[..., :-1], axis=-1, keepdims=True)
        seen, prior = rows[..., :-1], np.diag(trust)
        pull = prior @ guesses[..., None] - seen.mT @ rows[..., -1:]
        return np.linalg.solve(seen.mT @ seen + prior, pull)[..., 0]

    def level(self, places: Array, height: float = 0) -> Array:
        """The positions at that height above the table."""
        if self.lowest is None:
            return self.at(places, np.zeros(2), (0, 0))
        return self.at(places, np.array([0, 0, self.lowest + height]), (0, 0, 1))


def from_a_start(track: Array, starts: Array) -> Array:
    """`[frames, keypoints, 2]`, in which each keypoint begins where it is first seen near one of
    the live `starts` `[resets, keypoints, 2]`. Until then it was on the other robot."""
    near = (np.linalg.norm(track[:, None] - starts, axis=-1) < JUMP).any(1)
    times = np.maximum(np.arange(len(track))[:, None], near.argmax(0))
    return track[times, np.arange(track.shape[1])]


def without_jumps(track: Array) -> Array:
    """`[frames, keypoints, 2]`, less the sightings that are on a like part of the other robot."""
    kept, last, waited = track.copy(), track[0], np.zeros(track.shape[1])
    for now in kept:
        near = np.linalg.norm(now - last, axis=1) < JUMP + waited
        now[~near] = np.nan
        last, waited = np.where(near[:, None], now, last), np.where(near, 0, waited + 1)
    return kept


def moving_keypoints(tracks: Array) -> Array:
    """`[keypoints]`: those on the object that goes furthest in `[demos, frames, keypoints, 2]`."""
    distances = np.nan_to_num(np.linalg.norm(tracks - tracks[:, :1], axis=-1))
    return goes_furthest(np.median(distances.max(1), axis=0))


def lost_keypoints(tracks: Array) -> Array:
    """`[keypoints]`: those that begin on that object in every demo, and are not seen to go with it.

    The other robot hides them as it takes hold. This one may not, and they would seem to stray.
    """
    if not (moving := moving_keypoints(tracks)).any():
        return moving
    offsets = tracks[:, 0] - tracks[:, 0, moving].mean(1, keepdims=True)
    scatter = np.linalg.norm(offsets - np.median(offsets, axis=0), axis=-1)
    return ~moving & (np.median(scatter, axis=0) < JITTER)


def involved_keypoints(tracks: Array) -> Array:
    """`[keypoints]`: those on the object that moves, and on others that it comes near.

    The rest may be on this robot, whose start varies too, and which the videos do not show.
    """
    if not (moving := moving_keypoints(tracks)).any():
        return moving
    gaps = np.linalg.norm(tracks[:, :, moving, None] - tracks[:, :1, None], axis=-1)
    nearest = np.nan_to_num(gaps, nan=np.inf).min((1, 2))
    return (np.median(nearest, axis=0) < BESIDE_COURSE) & ~lost_keypoints(tracks)


def course(track: Array, centre: Array) -> Course:
    """Of one object's keypoints `[frames, keypoints, 2]`, which are NaN while they are hidden.

    The object's `centre` is where it lies at first.
    """
    moves = np.ma.median(np.ma.masked_invalid(track - track[0]), axis=1).filled(np.nan)
    moves[0] = 0
    time, seen = np.arange(len(track)), ~np.isnan(moves[:, 0])
    moves = np.stack([np.interp(time, time[seen], each[seen]) for each in moves.T], axis=1)
    distances = np.linalg.norm(moves, axis=1)
    half_way = int(np.argmax(distances > distances.max() / 2))
    begins = max(int(np.flatnonzero(distances[: half_way + 1] < JITTER)[-1]) - 1, 1)
    return Course(centre + smoothed(moves, 1) * (time > begins)[:, None], begins)


def grasps(hand: Hand, courses: list[Course]) -> Iterator[Array]:
    """Paths `[demos, frames, position + 1]`, whose last value is 1 where the gripper is shut.

    One camera cannot tell whether an object went up or away, so there is a path for each.
    """
    if hand.lowest is None:
        yield np.stack([_grasping(hand, each, hand.level(each.places), 0) for each in courses])
        return
    yield np.stack([_grasping(hand, each, _carried(hand, each), HOVER) for each in courses])
    for height in PUT_DOWN:
        paths = np.stack([_grasping(hand, c, _carried(hand, c, height), HOVER) for c in courses])
        paths[:, -max(round(LETTING_GO * paths.shape[1]), 1) :, -1] = 0
        yield paths


def push(hand: Hand, courses: list[Course], contact: float) -> Array:
    """The same for a hand in a plane, which stays `contact` percent of the frame behind it."""
    paths = []
    for places, begins in courses:
        # The way ahead is steadier than the velocity, and the whole way serves at the end.
        ahead = places[-1] - places + (places[-1] - places[0]) / 4
        behind = -contact * ahead / np.linalg.norm(ahead, axis=1, keepdims=True).clip(1e-6)
        path, beside = hand.level(places + behind), hand.level(places[0] + RUN_UP * behind[0])
        path[: begins + 1] = _approach([hand.start, beside, path[0], path[0]], begins)
        paths.append(np.c_[path, np.zeros(len(path))])
    return np.stack(paths)


def _carried(hand: Hand, course: Course, put_down: float | None = None) -> Array:
    """Above the straight line to where it is put down, or else above where it lay."""
    first = last = hand.level(course.places[0], GRASP_HEIGHT)
    if put_down is not None:
        last = hand.level(course.places[-1], GRASP_HEIGHT + put_down)
    way = np.linalg.norm(np.diff(course.places, axis=0, prepend=course.places[:1]), axis=1).cumsum()
    done = np.interp(way / max(way[-1], 1e-6), (0.2, 0.8), (0, 1))[:, None]
    return hand.at(course.places, first + done * (last - first), (0.01, 0.01, 0))


def _grasping(hand: Hand, course: Course, carried: Array, hover: float) -> Array:
    above = carried[0] + hover * (np.arange(len(hand.start)) == 2)
    approach = _approach([hand.start, above, carried[0], carried[0]], course.begins)
    closed = np.arange(len(carried)) >= CLOSING * course.begins
    return np.c_[np.r_[approach, carried[len(approach) :]], closed]


def _approach(stops: list[Array], frames: int) -> Array:
    times = np.interp(np.linspace(0, 1, frames + 1), (0, BESIDE, ARRIVED, 1), range(len(stops)))
    return interpolate(np.stack(stops), times)
