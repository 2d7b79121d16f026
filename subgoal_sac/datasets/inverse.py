"""Reads actions off a video, from what the robot's own random episodes showed.

Hand readings begin with the position and end with the gripper's opening. Actions begin with the
hand's motion and end with the gripper, which +1 closes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import nn

from subgoal_sac.images import resize
from subgoal_sac.records import Array

FLOW_SIZE = 112
GRID = 7
FLOW_UNIT = 4.0  # pixels
FIT_UPDATES = 800
FLOW_NOISE = 0.3
RIDGE = 0.03
CLOSED_BELOW = 0.75  # of the gripper's range: whatever it holds keeps it partly open
GRIPPER_LEAD = 2  # actions between the order to close and a visibly closed gripper


class Trial(NamedTuple):
    """One of the robot's own episodes, with a frame for each action and one more."""

    frames: Array
    features: Array  # the encoder's, before the projection
    hand: Array
    actions: Array


class InverseModel:
    def __init__(self, trials: Sequence[Trial], rng: np.random.Generator) -> None:
        self._action_dim = trials[0].actions.shape[1]
        moves = [np.diff(trial.hand[:, :3].astype(np.float32), axis=0) for trial in trials]
        unit = max(float(np.concatenate(moves).std()), 1e-6)
        flows = np.concatenate([_flows(trial.frames, 1) for trial in trials])
        self._motion = _fit_motion(flows, np.concatenate(moves) / unit, rng)
        # The hand lags behind its orders, so an action shows in two moves.
        pairs = np.concatenate([_with_next(move / unit, 1)[:-1] for move in moves])
        ordered = np.concatenate([trial.actions[:-1, :3] for trial in trials])
        self._orders = np.linalg.lstsq(pairs, ordered, rcond=None)[0]
        opening = np.concatenate([trial.hand[:, -1] for trial in trials], dtype=np.float32)
        opening = (opening - opening.min()) / max(np.ptp(opening), 1e-6)
        features = np.concatenate([trial.features for trial in trials], dtype=np.float32)
        self._opening = _ridge(features, opening)

    def actions(self, frames: Array, features: Array, repeat: int) -> Array:
        """The action to hold for `repeat` frames, from each frame but the last."""
        steps, gap = len(frames) - 1, min(repeat, len(frames) - 1)
        with torch.inference_mode():
            moves = self._motion(torch.from_numpy(_flows(frames, gap))).numpy() * repeat / gap
        moves = moves[np.minimum(np.arange(steps), len(moves) - 1)]
        weights, bias = self._opening
        closed = features.astype(np.float32) @ weights + bias < CLOSED_BELOW
        later = np.minimum(np.arange(steps) + GRIPPER_LEAD * repeat, steps)
        actions = np.zeros((steps, self._action_dim), np.float32)
        actions[:, :3] = _with_next(moves, repeat) @ self._orders
        actions[:, -1] = np.where(closed[later], 1, -1)
        return actions.clip(-1, 1)


def _flows(frames: Array, gap: int) -> Array:
    """Optical flow from each frame to the one `gap` later: its median in each cell of a grid."""
    estimator: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    estimator.setVariationalRefinementIterations(0)
    first_view = resize(frames[:, :, : frames.shape[1]], FLOW_SIZE, FLOW_SIZE)
    grey = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in first_view]
    cell, rows = FLOW_SIZE // GRID, []
    for first, second in zip(grey, grey[gap:], strict=False):
        flow = estimator.calc(first, second, None).reshape(GRID, cell, GRID, cell, 2)
        rows.append(np.median(flow[:, ::2, :, ::2], axis=(1, 3)).ravel())
    return np.stack(rows) / FLOW_UNIT


def _with_next(moves: Array, gap: int) -> Array:
    return np.hstack([moves, moves[np.minimum(np.arange(len(moves)) + gap, len(moves) - 1)]])


def _fit_motion(flows: Array, moves: Array, rng: np.random.Generator) -> nn.Module:
    # The reversed flow stands for the reversed move.
    inputs, targets = (torch.from_numpy(np.concatenate([x, -x])).float() for x in (flows, moves))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(rng.integers(2**32))
        network = nn.Sequential(nn.Linear(flows.shape[1], 128), nn.ReLU(), nn.Linear(128, 3))
        optimiser = torch.optim.AdamW(network.parameters(), lr=3e-3, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, FIT_UPDATES)
        for rows in torch.randint(len(inputs), (FIT_UPDATES, 128)):
            noisy = inputs[rows] + FLOW_NOISE * torch.randn_like(inputs[rows])
            optimiser.zero_grad()
            nn.functional.smooth_l1_loss(network(noisy), targets[rows], beta=0.2).backward()
            optimiser.step()
            schedule.step()
    return network


def _ridge(features: Array, values: Array) -> tuple[Array, float]:
    """Weights and bias, solved over the frames, which are far fewer than the features."""
    mean = features.mean(0)
    centred = torch.from_numpy(features - mean)
    kernel = centred @ centred.T
    kernel += (RIDGE * kernel.diag().mean() + 1e-6) * torch.eye(len(kernel))
    weights = (
        torch.linalg.solve(kernel, torch.from_numpy(values - values.mean())) @ centred
    ).numpy()
    return weights, float(values.mean() - mean @ weights)
