"""Works out from random episodes which of an unknown robot's proprioception make up its pose."""

from collections.abc import Sequence

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.robots.dynamics import Trajectory

LEAST_SPREAD = 1e-4
VELOCITY = 0.4  # the share of a reading that the other readings' changes explain, if it is one
OWN_EFFECT = 0.8  # the last action's share of all that moves a finger
AT_AN_END = 0.25  # of its travel
QUICK = 3.0  # times the share of its travel that the arm's quickest reading covers in a step
SMALL = 0.4  # a gripper's effect on the picture, against that of the arm's mean reading
DRIVEN = 0.5  # the share of a value's changes that the actions explain, if it is the robot's own
FOLLOWED = 0.4  # the share of an action that the values explain, if it moves any of them
REDUNDANT = 0.97  # the share of a value's changes that others explain, if it adds nothing


def find_pose(episodes: Sequence[Trajectory], seen: Array, gripper: str) -> tuple[Array, bool]:
    """`[pose, readings]` weights on standardised readings, and whether the last is a gripper.

    Velocities and constants are dropped, since no frame shows them, and fingers are joined.
    `seen` holds a thumbnail for each of the episodes' frames.
    """
    poses = np.concatenate([episode.poses for episode in episodes])
    later, earlier = (np.concatenate([e.poses[s] for e in episodes]) for s in np.s_[1:, :-1])
    varied = np.flatnonzero(poses.std(0) > LEAST_SPREAD)
    changes = (later - earlier)[:, varied]
    kept = [i for i in varied if _explained(changes[:, varied != i], later[:, i]) < VELOCITY]
    if not kept:
        raise UserError("No reading in env.proprio is a position that the actions move.")
    weights = np.eye(poses.shape[1])[kept]
    if gripper == "none":
        return weights, False
    actions = np.concatenate([episode.actions for episode in episodes])
    effects = np.stack([_effects(earlier[:, i], actions, later[:, i]) for i in kept])
    fingers = effects[:, -1] > OWN_EFFECT * effects.sum(1)
    if not fingers.any() or fingers.all():
        if gripper == "last":
            raise UserError("env.gripper=last, but no reading follows the last action alone.")
        return weights, False
    scaled = (poses - poses.mean(0)) / poses.std(0).clip(LEAST_SPREAD)
    proprio = scaled @ weights[fingers].T
    joined = np.sign(proprio.T @ proprio[:, 0]) @ weights[fingers] / fingers.sum()
    together = np.r_[weights[~fingers], joined[None]]
    firsts = np.cumsum([0, *(len(episode.poses) for episode in episodes[:-1])])
    if gripper == "last" or _is_gripper(scaled @ together.T, firsts, seen):
        return together, True
    return weights, False


def driven_by_actions(episodes: Sequence[Trajectory]) -> Array:
    """`[values]`: the share of each one's changes that the last two actions explain.

    A value's own level is given, since a target or a stop makes its change depend on that.
    """
    actions = np.concatenate([np.c_[e.actions[1:], e.actions[:-1]] for e in episodes])
    before, after = (np.concatenate([e.poses[s] for e in episodes]) for s in np.s_[1:-1, 2:])
    shares = np.zeros(before.shape[1])
    for index in np.flatnonzero((after - before).std(0) > LEAST_SPREAD / 100):
        level, change = before[:, index], (after - before)[:, index]
        # A gripper rests against a stop for most steps, which say nothing of what moves it.
        moves = np.abs(change) > 0.01 * np.abs(change).max()
        # One that is only open or shut follows an action's sign, at rest too.
        for inputs, rows in (actions, moves), (np.sign(actions), np.ones_like(moves)):
            if rows.sum() > 4 * actions.shape[1]:
                left = 1 - _explained(np.c_[inputs, level][rows], change[rows])
                whole = max(1 - _explained(level[rows, None], change[rows]), 1e-6)
                shares[index] = max(shares[index], (whole - left) / whole)
    return shares


def unfollowed_actions(episodes: Sequence[Trajectory]) -> list[int]:
    """The actions that cannot be told from the values before and after them."""
    actions = np.concatenate([episode.actions[1:] for episode in episodes])
    around = np.concatenate([np.c_[e.poses[:-2], e.poses[1:-1], e.poses[2:]] for e in episodes])
    return [i for i, action in enumerate(actions.T) if _explained(around, action) < FOLLOWED]


def find_own_values(episodes: Sequence[Trajectory]) -> list[int]:
    """Which values of a whole observation look like the robot's own positions.

    An object's place relative to the hand follows the actions too. Of values that change alike,
    the one whose starts vary least is kept, or else the first.
    """
    values = np.concatenate([episode.poses for episode in episodes])
    changes = np.concatenate([np.diff(episode.poses, axis=0) for episode in episodes])
    later = np.concatenate([episode.poses[1:] for episode in episodes])
    shares = driven_by_actions(episodes)
    driven = np.flatnonzero((shares > DRIVEN) & (values.std(0) > LEAST_SPREAD))
    places = [
        i for i in driven if _explained(changes[:, driven[driven != i]], later[:, i]) < VELOCITY
    ]
    starts = np.stack([episode.poses[0] for episode in episodes]).std(0)
    wander = (starts / (changes.std(0) + 1e-12)).round()  # in steps
    own: list[int] = []
    for index in sorted(places, key=lambda i: wander[i]):
        others = [i for i in own if i != index - 1]  # Two fingers are twins, side by side.
        if _explained(changes[:, others], changes[:, index]) < REDUNDANT:
            own.append(int(index))

    def missed(columns: list[int]) -> int:
        return len(unfollowed_actions([e._replace(poses=e.poses[:, columns]) for e in episodes]))

    # A value that is far from linear in its action is still the robot's, if it alone shows that.
    for index in np.argsort(-shares, kind="stable").tolist():
        if (count := missed(own)) and missed([*own, index]) < count:
            own.append(index)
    return sorted(own)


def _is_gripper(poses: Array, firsts: Array, seen: Array) -> bool:
    """Unlike an arm's last joint, it is quick, or else is small and begins open or shut."""
    low, high = np.quantile(poses[:, -1], [0.02, 0.98])
    begun = (np.median(poses[firsts, -1]) - low) / (high - low + 1e-9)
    sizes = np.square(np.linalg.pinv(poses) @ (seen - seen.mean(0, np.float32))).sum(1)
    steps = np.delete(np.abs(np.diff(poses, axis=0)), firsts[1:] - 1, axis=0)
    speeds = np.quantile(steps, 0.9, axis=0) / np.ptp(poses, axis=0)
    quick, small = speeds[-1] > QUICK * speeds[:-1].max(), sizes[-1] < SMALL * sizes[:-1].mean()
    return bool(quick or (small and min(begun, 1 - begun) < AT_AN_END))


def _effects(before: Array, actions: Array, after: Array) -> Array:
    """`[action]`: how much of a reading's next value each action decides."""
    slopes = np.linalg.lstsq(np.c_[actions, before, np.ones(len(after))], after)[0]
    return np.square(slopes[:-2] * actions.std(0))


def _explained(inputs: Array, values: Array) -> float:
    inputs = np.c_[inputs, np.ones(len(values))]
    missed = values - inputs @ np.linalg.lstsq(inputs, values)[0]
    return float(1 - missed.var() / (values.var() + 1e-12))
