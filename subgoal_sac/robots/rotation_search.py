"""Works out from random episodes which readings are rotations, and in what form and unit."""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.robots.dynamics import Trajectory
from subgoal_sac.robots.pose import PoseMap
from subgoal_sac.robots.proprioception import DRIVEN, LEAST_SPREAD, driven_by_actions
from subgoal_sac.robots.rotations import FORMS, TURN, rotation_vector

ROUNDING = 0.02  # how far from exact a robot's unit vectors may be
LEAP = 3  # times a rotation's longest step, which its readings move only at a seam
NEAR_SEAM = 0.1  # of half a turn


def find_rotations(episodes: Sequence[Trajectory]) -> PoseMap:
    """Tries every form on every run of readings. Where several fit, the best ranked is taken."""
    size, ranked = episodes[0].poses.shape[1], []
    for (name, form), turn, first in product(FORMS.items(), (TURN, 360.0), range(size)):
        if first + form.size <= size and (form.angular or turn == TURN):
            part = _columns(episodes, first, form.size, turn)
            if rank := _rank_angles(part, name) if form.angular else _rank_units(part, name):
                ranked.append((rank, first, name, turn))
    taken, chosen = np.zeros(size, bool), []
    for _, first, name, turn in sorted(ranked):
        if not (span := taken[first : first + FORMS[name].size]).any():
            span[:] = True
            chosen.append((first, name, turn))
    return _holding(episodes, sorted(chosen))


def unbroken(episodes: Sequence[Trajectory], pose_map: PoseMap) -> list[Trajectory]:
    """Continuous values, cut where a joint that turns all the way round passes its far side."""
    halves = np.take(pose_map.turns, [source.start for source in pose_map.sources]) / 2
    pieces = []
    for readings, actions in episodes:
        values = pose_map.continuous(readings)
        cuts = 1 + np.flatnonzero((np.abs(np.diff(values, axis=0)) > halves).any(1))
        for begin, end in pairwise([0, *cuts, len(values)]):
            pieces.append(Trajectory(values[begin:end], actions[begin : end - 1]))
    return pieces


def mean_rotation(matrices: Array) -> Array:
    left, _, right = np.linalg.svd(matrices.mean(0))
    return left * [1, 1, np.linalg.det(left @ right)] @ right


def _rank_units(part: Sequence[Trajectory], name: str) -> tuple[float, ...]:
    """Unit vectors prove a form. The most exact comes first, and of those the longest."""
    readings = np.concatenate([each.poses for each in part])
    matrices = FORMS[name].matrices(readings)
    error = np.abs(matrices @ matrices.mT - np.eye(3)).max()
    if error > ROUNDING or readings.std(0).max() < LEAST_SPREAD:
        return ()
    return 0, np.ceil(np.log10(max(error, LEAST_SPREAD))), -FORMS[name].size


def _rank_angles(part: Sequence[Trajectory], name: str) -> tuple[float, ...]:
    """Any numbers could be angles, so only a seam shows that they are.

    Three are one rotation if they then follow the actions better than each does by itself.
    """
    readings = np.concatenate([each.poses for each in part])
    if np.abs(readings).max() > (1 + ROUNDING) * TURN:
        return ()
    moves = np.concatenate([np.linalg.norm(np.diff(each.poses, axis=0), axis=1) for each in part])
    steps = _steps(part, name)
    leaps = moves > LEAP * steps.max() + LEAST_SPREAD
    # The rotation's step at a seam is an ordinary one, which that of a quick gripper is not.
    at_seam = leaps.any() and steps.max() < LEAP * steps[~leaps].max(initial=LEAST_SPREAD)
    if FORMS[name].size == 1:
        return (2,) if at_seam else ()
    half_turns = np.median(np.linalg.norm(readings, axis=1)) / np.pi
    if not (at_seam or (name == "vector" and abs(half_turns - 1) < NEAR_SEAM)):
        return ()
    apart = [(index, "z", TURN) for index in range(FORMS[name].size)]
    gain = _following(part, [(0, name, TURN)]) - _following(part, apart)
    return (1, -gain) if gain > DRIVEN / 2 else ()


def _following(part: Sequence[Trajectory], chosen: list[tuple[int, str, float]]) -> float:
    """Each direction in which the values move counts for them if it is driven, or else against."""
    pieces = unbroken(part, _holding(part, chosen))
    changes = np.concatenate([np.diff(piece.poses, axis=0) for piece in pieces])
    variances, axes = np.linalg.eigh(changes.T @ changes / len(changes))
    axes = axes[:, variances > LEAST_SPREAD**2]
    shares = driven_by_actions([piece._replace(poses=piece.poses @ axes) for piece in pieces])
    return float((shares - DRIVEN).sum())


def _holding(episodes: Sequence[Trajectory], chosen: list[tuple[int, str, float]]) -> PoseMap:
    """`chosen` has each rotation's first reading, its form, and a whole turn in its unit."""
    pose_map = PoseMap.unscaled(episodes[0].poses.shape[1])
    turns, middles, forms = pose_map.angles.copy(), [], []
    for first, name, turn in chosen:
        size = FORMS[name].size
        middle = _middle(_columns(episodes, first, size, turn), name)
        turns[first : first + size] = turn
        if size == 1:
            pose_map.angles[first] = np.arctan2(middle[1, 0], middle[0, 0]) * turn / TURN
        else:
            middles.append(middle)
            forms.append((first, name))
    return pose_map._replace(wrist=np.array(middles), forms=forms, turns=turns)


def _middle(part: Sequence[Trajectory], name: str) -> Array:
    """The middle of its range; or its start, if it turns all the way round."""
    matrices = FORMS[name].matrices(np.concatenate([each.poses for each in part]))
    flat = matrices.reshape(-1, 9)
    traces = np.array([(flat @ each).min() for each in flat])  # of each one's farthest turn
    if traces.max() > 1 - 2 * np.cos(_steps(part, name).max() / 2):
        return matrices[traces.argmax()]
    return mean_rotation(FORMS[name].matrices(np.stack([each.poses[0] for each in part])))


def _steps(part: Sequence[Trajectory], name: str) -> Array:
    """The angle of each step."""
    episodes = (FORMS[name].matrices(each.poses) for each in part)
    turns = np.concatenate([matrices[1:] @ matrices[:-1].mT for matrices in episodes])
    return np.linalg.norm(rotation_vector(turns), axis=1)


def _columns(
    episodes: Sequence[Trajectory], first: int, size: int, turn: float
) -> list[Trajectory]:
    """Some of the readings, in radians."""
    return [e._replace(poses=e.poses[:, first : first + size] * TURN / turn) for e in episodes]
