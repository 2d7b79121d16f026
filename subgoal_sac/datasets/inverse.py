"""Reads actions off a `hand` camera's video, from what the robot's own random episodes showed.

Hand readings begin with the position and end with the gripper's opening. Actions begin with the
hand's motion and end with the gripper, which +1 closes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from subgoal_sac.datasets.egomotion import REWEIGHTINGS, Egomotion, flows
from subgoal_sac.records import Array

RIDGE = 0.03
ORDER_ERROR = 0.05  # larger ones come of hitting something
CLOSED_BELOW = 0.75  # of the gripper's range: whatever it holds keeps it partly open
GRIPPER_LEAD = 2  # actions between the order to close and a visibly closed gripper
GRIP = 0.6  # at full speed, a gripper that is a little early shuts before it has arrived


class Trial(NamedTuple):
    """One of the robot's own episodes, with a frame for each action and one more."""

    frames: Array
    features: Array  # the encoder's, before the projection
    hand: Array
    actions: Array


class InverseModel:
    def __init__(self, trials: Sequence[Trial]) -> None:
        self._action_dim = trials[0].actions.shape[1]
        hands = [trial.hand.astype(np.float32) for trial in trials]
        height, opening = np.concatenate(hands)[:, [2, -1]].T
        height = (height - height.mean()) / max(height.std(), 1e-6)
        opening = (opening - opening.min()) / max(np.ptp(opening), 1e-6)
        features = np.concatenate([trial.features for trial in trials], dtype=np.float32)
        self._readings = _ridge(features, np.stack([height, opening], axis=1))

        moves = [np.diff(hand[:, :3], axis=0) for hand in hands]
        unit = max(float(np.concatenate(moves).std()), 1e-6)
        heights = np.split(height, np.cumsum([len(hand) for hand in hands[:-1]], dtype=int))
        self._motion = Egomotion(
            np.concatenate([flows(trial.frames, 1) for trial in trials]),
            np.concatenate(moves) / unit,
            np.concatenate([_midway(each, 1) for each in heights]),
        )
        self._orders = _fit_orders(
            np.concatenate([_neighbours(each / unit, 1, len(each)) for each in moves]),
            np.concatenate([trial.actions[:, :3] for trial in trials]),
        )

    def actions(self, frames: Array, features: Array, repeat: int) -> Array:
        """The action to hold for `repeat` frames, from each frame but the last."""
        steps, gap = len(frames) - 1, min(repeat, len(frames) - 1)
        weights, bias = self._readings
        height, opening = (features.astype(np.float32) @ weights + bias).T
        moves = self._motion.moves(flows(frames, gap), _midway(height, gap)) * repeat / gap
        later = np.minimum(np.arange(steps) + GRIPPER_LEAD * repeat, steps)
        actions = np.zeros((steps, self._action_dim), np.float32)
        actions[:, :3] = _neighbours(moves, repeat, steps) @ self._orders
        actions[:, -1] = np.where(opening[later] < CLOSED_BELOW, GRIP, -1)
        return actions.clip(-1, 1)


def _midway(values: Array, gap: int) -> Array:
    return (values[gap:] + values[:-gap]) / 2


def _neighbours(moves: Array, gap: int, steps: int) -> Array:
    """The hand lags behind its orders, so an action shows in the last, this and the next move."""
    times = np.arange(steps)[:, None] + gap * np.arange(-1, 2)
    from_rest = (1 + times / gap).clip(0, 1)[..., None] ** 2
    return (moves[times.clip(0, len(moves) - 1)] * from_rest).reshape(steps, -1)


def _fit_orders(moves: Array, actions: Array) -> Array:
    trust = np.ones((len(moves), 1))
    for _ in range(REWEIGHTINGS):
        orders = np.linalg.lstsq(moves * trust, actions * trust, rcond=None)[0]
        errors = np.linalg.norm(moves @ orders - actions, axis=1, keepdims=True)
        trust = 1 / np.hypot(ORDER_ERROR, errors)
    return orders


def _ridge(features: Array, values: Array) -> tuple[Array, Array]:
    """Weights and bias, solved over the frames, which are far fewer than the features."""
    mean = features.mean(0)
    centred = torch.from_numpy(features - mean)
    kernel = centred @ centred.T
    kernel += (RIDGE * kernel.diag().mean() + 1e-6) * torch.eye(len(kernel))
    duals = torch.linalg.solve(kernel, torch.from_numpy(values - values.mean(0)))
    weights = (centred.T @ duals).numpy()
    return weights, values.mean(0) - mean @ weights
