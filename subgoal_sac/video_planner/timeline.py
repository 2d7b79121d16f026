"""From the demos' labelled poses to paths that the robot can follow, a waypoint an agent step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array, interpolate
from subgoal_sac.core.regression import ridge
from subgoal_sac.robots.dynamics import InverseDynamics
from subgoal_sac.video_planner.alignment import align, corners, stretch

# Set by looking at the labels of the tasks that the method was tuned on.
END_VELOCITY_STEPS = 3
NEARBY = 2.0  # waypoints
FILLING_RIDGE = 0.1
BETWEEN_FINGERS = 6.0  # percent of the frame's height
ANOTHER_OBJECT = 3.0  # times that
LEAST_VOTERS = 0.2  # of the demos
GRIPPING = 0.25  # of the gripper's travel; less than this is taken for noise
COMMANDED = 0.75  # of the demos' usual grip; sooner, the fingers close above the object
RELEASED = 0.35
CARRYING = 0.8  # percent of the frame's height in a waypoint; a keypoint's jitter is less
AWAITED = 0.15  # of the duration, for which a grasp may be read before its object moves
OPENING = 0.2  # of the duration. Fingers that are open by then had only begun half shut
# The change of grip that counts as much as one agent step of the arm:
GRIPPER_UNIT = 0.05  # in alignment, where a grasp is the surest landmark
GRIPPER_CORNER = 0.4  # in choosing keyframes


class Timeline(NamedTuple):
    paths: Array  # [demos, duration + overshoot, pose]; a gripper closes above 0.5
    tracks: Array  # [demos, duration + overshoot, keypoints, 2]
    frames: Array  # [demos, duration] the frame of each demo that shows each waypoint
    keyframes: Array  # [keyframes] the waypoints at which paths turn or the gripper changes


def timeline(
    poses: Sequence[Array],
    keypoints: Sequence[Array],
    dynamics: InverseDynamics,
    duration: int,
    keyframes: int,
    overshoot: float,
    fingers: Callable[[Array], Array] | None = None,
    alike: bool = True,
    own: Sequence[bool] = (),
) -> Timeline:
    """Demos end on the very edge of success, so paths go on for `overshoot` of their duration.

    `fingers` gives their place in the frame at each pose, if that is known. Demos that are not
    `alike` are not warped onto each other. The first paths may be the robot's `own`, whose grip is
    on another scale than a label's. Each is true if it too ends on that edge.
    """
    scale = dynamics.unit
    if dynamics.gripper.size:
        closures, scale[-1] = [dynamics.closure(demo) for demo in poses], GRIPPER_UNIT
        kinds = filter(None, (closures[: len(own)], closures[len(own) :]))
        poses = [demo for kind in kinds for demo in _grips(kind)]
    paths, moments = align(poses, duration, scale) if alike else stretch(poses, duration)
    if dynamics.gripper.size:
        speeds = np.linalg.norm(np.gradient(paths * dynamics.scale, axis=1), axis=-1)
        moving = _objects_move(_at(keypoints, moments))
        closed = _commands(np.median(paths[..., -1], axis=0), np.median(speeds, axis=0), moving)
        paths[..., -1], times = closed, _with_dwells(closed, dynamics.dwell)
        paths = np.stack([interpolate(path, times) for path in paths])
        moments = interpolate(moments.T, times).T
    tracks = _at(keypoints, moments)
    carried = _carried(tracks, fingers(paths), paths[0, :, -1] > 0.5) if fingers else 0
    tracks = with_hidden_filled(tracks - carried, paths * dynamics.scale) + carried
    turns = paths.mean(0) / np.where(dynamics.arm, scale, GRIPPER_CORNER)
    going = np.r_[own, np.ones(len(paths) - len(own))][:, None]
    moves = (paths, going * dynamics.arm), (tracks, going[..., None])
    whole = [_overshot(series, moving, overshoot) for series, moving in moves]
    return Timeline(whole[0], whole[1], moments.round().astype(int), corners(turns, keyframes))


def with_hidden_filled(tracks: Array, poses: Array) -> Array:
    """Regresses a hidden keypoint on its start and the hand's pose, where it is seen at about
    that time. So one that rests stays, and one that is held goes with the hand."""
    filled, time = tracks.copy(), np.arange(tracks.shape[1])
    for track in filled.transpose(2, 0, 1, 3):
        seen = ~np.isnan(track[..., 0])
        if not seen.any():
            track[:] = 0
            continue
        starts = np.where(seen[:, :1, None], track[:, :1], track[seen].mean(0))
        inputs = np.concatenate([poses, np.broadcast_to(starts, track.shape)], axis=2)
        known, moved = inputs[seen], (track - starts)[seen]
        for now in time[~seen.all(0)]:
            weights = 1 / (1 + ((np.nonzero(seen)[1] - now) / NEARBY) ** 4)
            centre, mean = (np.average(x, 0, weights) for x in (known, moved))
            trust, hidden = (weights / weights.sum())[:, None], ~seen[:, now]
            slopes = ridge(known - centre, moved - mean, FILLING_RIDGE, trust)
            track[hidden, now] = starts[hidden, 0] + mean + (inputs[hidden, now] - centre) @ slopes
    return filled


def _at(series: Sequence[Array], moments: Array) -> Array:
    return np.stack([interpolate(*pair) for pair in zip(series, moments, strict=True)])


def _objects_move(tracks: Array) -> Array:
    """`[time]`: whether most demos show a keypoint moving on from there."""
    steps = np.linalg.norm(np.diff(tracks, axis=1, append=tracks[:, -1:]), axis=-1)
    return ((steps > CARRYING).mean(0) > 0.5).any(1)


def _carried(tracks: Array, fingers: Array, closed: Array) -> Array:
    """How far each keypoint has gone with the hand, if it lay between the fingers as they closed.

    A hand may hide what it holds in every demo. Then no sighting shows that it moves, and a plan
    would expect it where it lay, which is just where it is after a failed grasp.
    """
    carried, steps = np.zeros_like(tracks), np.diff(fingers, axis=1, prepend=fingers[:, :1])
    edges = np.flatnonzero(np.diff(closed, prepend=False, append=False))
    for grasp, release in edges.reshape(-1, 2):
        seen = ~np.isnan(tracks[:, : grasp + 1, :, 0])
        last = grasp - seen[:, ::-1].argmax(1)
        places = np.take_along_axis(tracks, last[:, None, :, None], axis=1)[:, 0]
        gaps = np.linalg.norm(places - fingers[:, grasp, None], axis=-1) / BETWEEN_FINGERS
        hidden = np.isnan(tracks[:, grasp:release, :, 0]).mean(1)
        # Demos whose fingers are far from it are taking another object first. The rest vote.
        voters = ~(gaps > ANOTHER_OBJECT)
        votes = np.minimum((gaps < 1).sum(0), (hidden * voters).sum(0))
        held = voters & (votes > voters.sum(0) / 2) & (voters.mean(0) >= LEAST_VOTERS)
        span = slice(grasp + 1, release)
        carried[:, span] = steps[:, span, None] * held[:, None, :, None]
    return carried.cumsum(1)


def steps_beyond(duration: int, overshoot: float) -> int:
    return max(round(overshoot * duration), 1)


def _overshot(series: Array, moving: Array, share: float) -> Array:
    """`[demos, time, ...]`, which goes on for a while at its last velocity where `moving` is 1."""
    steps = min(END_VELOCITY_STEPS, series.shape[1] - 1)
    velocity = moving * (series[:, -1] - series[:, -1 - steps]) / steps
    beyond = range(1, 1 + steps_beyond(series.shape[1], share))
    return np.concatenate([series, np.stack([series[:, -1] + n * velocity for n in beyond], 1)], 1)


def _grips(demos: Sequence[Array]) -> list[Array]:
    """Scales the gripper's closure so that the demos' usual grip is 1, however wide the object."""
    closures = np.concatenate([demo[:, -1] for demo in demos])
    gripping = closures[closures > GRIPPING]
    usual = np.median(gripping) if len(gripping) > 0.1 * len(closures) else 1.0
    return [np.c_[demo[:, :-1], (demo[:, -1] / usual).clip(0, 1)] for demo in demos]


def _commands(grips: Array, speeds: Array, moving: Array) -> Array:
    """Whether to close, at each moment. Doubtful labels change nothing, so it does not chatter."""
    closed, opened = grips > COMMANDED, np.argmax(grips <= RELEASED)
    if opened < OPENING * len(grips):
        closed[:opened] = False
    for time in range(1, len(grips)):
        if closed[time - 1]:
            closed[time] = grips[time] > RELEASED
        elif closed[time]:
            # A demo may be on its way again before its fingers meet. It grasped where it slowed.
            first = time
            while first > 1 and grips[first - 1] > GRIPPING and not closed[first - 2]:
                first -= 1
            # An object behind open fingers makes them look shut, so its own motion is awaited.
            last = time + int(moving[time : time + round(AWAITED * len(grips)) + 1].argmax())
            grasp = first + int(speeds[first : last + 1].argmin())
            closed[min(grasp, time) : max(grasp, time)] = grasp < time
    return closed


def _with_dwells(closed: Array, dwell: int) -> Array:
    """As many times as before, which linger wherever the gripper has just been told to move."""
    changed = np.r_[False, closed[1:] != closed[:-1]]
    times = np.repeat(np.arange(len(closed)), 1 + dwell * changed)
    return np.interp(np.linspace(0, len(times) - 1, len(closed)), np.arange(len(times)), times)
