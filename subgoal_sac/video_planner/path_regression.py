"""Ridge regression from where the objects are to whole paths, for as few as three demos."""

import numpy as np

from subgoal_sac.core.arrays import Array, smoothed
from subgoal_sac.core.plans import together

# The ridges span all that fits choose. The rest were set by hand, by the leave-one-out errors and
# the validation episodes of the tasks that the method was tuned on.
RIDGES = np.logspace(-1, 3, 9)  # in squared percent of the frame's height
SHARPNESS = 6  # how strongly the fits with the least error are preferred
NEARBY = 4.0  # waypoints over which errors are pooled
FREEDOM = 3.0  # the share by which an error counts more, with a degree of freedom for each demo
HOLDING = 1.15  # times a fresh fit's error, up to which the last timestep's is kept
SAME_START = 0.3  # percent of the frame's height
ENOUGH_TO_IGNORE = 10  # demos
NEEDED, NEGLIGIBLE = 1.4, 0.05  # times an error, and agent steps more, without an object that tells


def following(keypoints: Array, paths: Array, sliding: Array, scale: Array) -> Array:
    """`[keypoints * 2, time, pose]`: the slopes of a hand that goes wherever one object lies.

    A few demos cannot tell every slope. They can tell which object the hand goes by at each
    moment, if any. `keypoints` `[demos, keypoints * 2]` are less their mean.
    """
    places = keypoints.reshape(len(keypoints), -1, 2)
    moves = np.pad(places @ sliding, [(0, 0), (0, 1), (0, 0)])  # The last is to go by none.
    misses = ((paths - paths.mean(0))[:, :, None] - moves[:, None]) * scale * sliding.any(0)
    errors = smoothed(np.linalg.norm(misses, axis=-1).mean(0), NEARBY) + 1e-9
    votes = (errors.min(1, keepdims=True) / errors) ** SHARPNESS
    votes[:, :-1] *= places.any((0, 2))
    slopes = np.einsum("tk,dp->kdtp", (votes / votes.sum(1, keepdims=True))[:, :-1], sliding)
    return slopes.reshape(keypoints.shape[1], *paths.shape[1:])


def relevant(starts: Array, targets: Array, moving: Array) -> Array:
    """`[keypoints]`: all but those on objects that never move, and without which the `targets`
    `[demos, ...]`, in agent steps, are foretold as well. Few demos cannot tell which those are."""
    kept, same = np.ones(len(moving), bool), same_starts(starts)
    targets = targets.reshape(len(starts), 1, -1)

    def errors(used: Array) -> Array:
        inputs, gains = starts.reshape(len(starts), -1), keypoint_gains(starts, used)
        slopes = np.zeros((inputs.shape[1], *targets.shape[1:]))
        return np.abs(fit_paths(inputs, gains, targets, slopes, same)[-1]).mean(0)

    for group in together(starts) if len(starts) >= ENOUGH_TO_IGNORE else ():
        needed = (group & moving).any()
        if not (needed or (errors(kept & ~group) > NEEDED * errors(kept) + NEGLIGIBLE).any()):
            kept &= ~group
    return kept


def keypoint_gains(starts: Array, used: Array) -> Array:
    """`[keypoints * 2]`, by which a ridge holds back each object alike.

    Otherwise one with many keypoints would take the credit of one with few.
    """
    linked = together(starts)
    return (used / np.sqrt((linked & linked.T & used).sum(1).clip(1))).repeat(2)


def same_starts(keypoints: Array) -> Array:
    """`[demos, demos]`. Two demos of one start would foretell each other from its quirks."""
    flat = keypoints.reshape(len(keypoints), -1)
    same = np.abs(flat[:, None] - flat).max(2, initial=0) < SAME_START
    return same if same.mean(1).max() <= 0.5 else np.eye(len(flat), dtype=bool)


def fit_paths(
    inputs: Array, gains: Array, targets: Array, slopes: Array, same: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """The centred inputs, their centre, the targets' mean, the weights and the residuals.

    Weights shrink toward `slopes`, the more so for inputs with low `gains`. The fits for each
    timestep and dimension are weighted by their error on each demo, when that is left out with
    those of the `same` start.
    """
    count, centre, mean = len(inputs), inputs.mean(0), targets.mean(0)
    centred = (inputs - centre) * (gains > 0)
    rest = targets - mean - np.tensordot(centred, slopes, 1)
    left, singular, right = np.linalg.svd(centred * gains, full_matrices=False)
    shrinking = singular**2 / (singular**2 + RIDGES[:, None])
    mixes, shrunk = left.T @ rest.reshape(count, -1), left * shrinking[:, None]
    missed = _left_out(rest.reshape(count, -1) - shrunk @ mixes, 1 / count + shrunk @ left.T, same)
    missed = missed.reshape(len(RIDGES), *targets.shape)
    errors = smoothed(np.abs(missed).mean(1).swapaxes(0, 1), NEARBY).swapaxes(0, 1) + 1e-9
    # Among few rows, a free fit may well do best by luck.
    errors *= 1 + FREEDOM * shrinking.sum(1)[:, None, None] / count
    votes = (errors.min(0) / errors) ** SHARPNESS
    votes /= votes.sum(0)
    inverses = (singular / (singular**2 + RIDGES[:, None])).T @ votes.reshape(len(RIDGES), -1)
    weights = ((right * gains).T @ (inverses * mixes)).reshape(len(centre), *mean.shape)
    residuals = (votes[:, None] * missed).sum(0)
    # Where a demo's own luck sets in, as when an object rolls, the fit before it is the surer.
    for time in range(1, len(mean)):
        held = residuals[:, time - 1] + rest[:, time] - rest[:, time - 1]
        ratio = np.abs(held).sum(0) / (np.abs(residuals[:, time]).sum(0) + 1e-9)
        share = 1 / (1 + (ratio / HOLDING).clip(max=10) ** (4 * SHARPNESS))
        residuals[:, time] += share * (held - residuals[:, time])
        weights[:, time] += share * (weights[:, time - 1] - weights[:, time])
    return centred, centre, mean, weights + slopes, residuals


def _left_out(errors: Array, hats: Array, same: Array) -> Array:
    """From the errors of fits on all rows, and those fits' hat matrices."""
    kept = np.eye(len(same)) - (1 - 1e-6) * hats * same  # A lone demo would divide by zero.
    found, shared = errors / kept.diagonal(0, 1, 2)[..., None], same.sum(1) > 1
    found[:, shared] = np.linalg.solve(kept[:, shared][..., shared], errors[:, shared])
    return found
