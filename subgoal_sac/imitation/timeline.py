"""From the demos' labelled poses to paths that the robot can follow, a waypoint an agent step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.records import Array
from subgoal_sac.imitation.inverse_dynamics import LOOKAHEAD, InverseDynamics
from subgoal_sac.imitation.paths import align, corners, sample

DURATION = 0.74  # of the time limit. A video's frame rate says nothing of how fast to go
OVERSHOOT = 0.17  # of the duration. Demos end on the very edge of success, so paths go on
END_VELOCITY_STEPS = 3
GRIPPING = 0.25  # of the gripper's travel; less than this is taken for noise
COMMANDED = 0.75  # of the demos' usual grip; sooner, the fingers close above the object
RELEASED = 0.35
OPENING = 0.2  # of the duration. Fingers that are open by then had only begun half shut
# The change of grip that counts as much as one agent step of the arm:
GRIPPER_UNIT = 0.05  # in alignment, where a grasp is the surest landmark
GRIPPER_CORNER = 0.4  # in choosing keyframes


class Timeline(NamedTuple):
    paths: Array  # [demos, horizon + LOOKAHEAD + 1, proprio]; a gripper closes above 0.5
    frames: Array  # [demos, duration] the frame of each demo that shows each waypoint
    keyframes: Array  # [keyframes] the waypoints at which paths turn or the gripper changes


def timeline(
    poses: Sequence[Array], dynamics: InverseDynamics, horizon: int, keyframes: int
) -> Timeline:
    duration, scale = max(2, round(DURATION * horizon)), dynamics.unit
    if dynamics.gripper.size:
        poses, scale[-1] = _grips([dynamics.closure(demo) for demo in poses]), GRIPPER_UNIT
    paths, frames = align(poses, duration, scale)
    if dynamics.gripper.size:
        speeds = np.linalg.norm(np.gradient(paths * dynamics.arm / scale, axis=1), axis=-1)
        closed = _commands(np.median(paths[..., -1], axis=0), np.median(speeds, axis=0))
        paths[..., -1], times = closed, _with_dwells(closed, dynamics.dwell)
        paths = np.stack([sample(path, times) for path in paths])
        paths[:, :-1, -1] = np.maximum(paths[:, :-1, -1], paths[:, 1:, -1])  # fingers are slow
        frames = frames[:, times.round().astype(int)]
    steps = min(END_VELOCITY_STEPS, duration - 1)
    velocity = (paths[:, -1:] - paths[:, -1 - steps, None]) / steps
    if dynamics.gripper.size:
        velocity[..., -1] = 0
    beyond = np.arange(1, horizon + LOOKAHEAD + 2 - duration).clip(max=OVERSHOOT * duration)
    whole = np.concatenate([paths, paths[:, -1:] + beyond[:, None] * velocity], axis=1)
    turns = paths.mean(0) / np.where(dynamics.arm, scale, GRIPPER_CORNER)
    return Timeline(whole, frames, corners(turns, keyframes))


def _grips(demos: Sequence[Array]) -> list[Array]:
    """Scales the gripper's closure so that the demos' usual grip is 1, however wide the object."""
    closures = np.concatenate([demo[:, -1] for demo in demos])
    gripping = closures[closures > GRIPPING]
    usual = np.median(gripping) if len(gripping) > 0.1 * len(closures) else 1.0
    return [np.c_[demo[:, :-1], (demo[:, -1] / usual).clip(0, 1)] for demo in demos]


def _commands(grips: Array, speeds: Array) -> Array:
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
            closed[first + speeds[first : time + 1].argmin() : time] = True
    return closed


def _with_dwells(closed: Array, dwell: int) -> Array:
    """As many times as before, which linger wherever the gripper has just been told to move."""
    changed = np.r_[False, closed[1:] != closed[:-1]]
    times = np.repeat(np.arange(len(closed)), 1 + dwell * changed)
    return np.interp(np.linspace(0, len(times) - 1, len(closed)), np.arange(len(times)), times)
