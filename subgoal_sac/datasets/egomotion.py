"""How a camera that travels with the hand has moved, judging by the flow of the scene past it."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from subgoal_sac.images import resize
from subgoal_sac.records import Array

FLOW_SIZE = 112
GRID = 14
REWEIGHTINGS = 12
TAIL = 2.0  # Student's degrees of freedom: a cell that shows an object is an outlier
LEAST_VARIANCE = 3e-3  # of flow, in square pixels


def flows(frames: Array, gap: int) -> Array:
    """`[pairs, cells, 2]`: the median optical flow from each frame to the one `gap` later."""
    estimator: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    estimator.setVariationalRefinementIterations(0)
    first_view = resize(frames[:, :, : frames.shape[1]], FLOW_SIZE, FLOW_SIZE)
    grey = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in first_view]
    cell, rows = FLOW_SIZE // GRID, []
    for first, second in zip(grey, grey[gap:], strict=False):
        flow = estimator.calc(first, second, None).reshape(GRID, cell, GRID, cell, 2)
        rows.append(np.median(flow[:, ::2, :, ::2], axis=(1, 3)).reshape(-1, 2))
    return np.stack(rows)


class Egomotion:
    """A cell's flow is linear in the move, at a rate that changes with the height above the table.

    Moves are `[pairs, 3]` and heights `[pairs]`, both with a spread of about 1.
    """

    def __init__(self, flow: Array, moves: Array, heights: Array) -> None:
        seen = torch.from_numpy(flow).double()
        inputs = (torch.from_numpy(moves)[:, :, None] * _powers(heights)[:, None]).flatten(1)
        squares, trust = inputs[:, :, None] * inputs[:, None], torch.ones_like(seen[..., 0])
        for _ in range(REWEIGHTINGS):
            gram = torch.einsum("nc,nij->cij", trust, squares) + 0.1 * torch.eye(inputs.shape[1])
            moments = torch.einsum("ni,nck->cik", inputs, seen * trust[..., None])
            rates = torch.linalg.solve(gram, moments)
            errors = seen - torch.einsum("ni,cik->nck", inputs, rates)
            # A full covariance, since flow along a wood grain is far less sure than across it.
            spread = torch.einsum("nck,ncl->ckl", errors * trust[..., None], errors) / len(errors)
            whiten = torch.linalg.cholesky(spread + LEAST_VARIANCE * torch.eye(2)).inverse()
            trust = _trust(whiten @ errors[..., None])
        self._rates, self._whiten = rates.unflatten(1, (3, -1)), whiten

    def moves(self, flow: Array, heights: Array) -> Array:
        rates = self._whiten @ torch.einsum("np,cmpk->nckm", _powers(heights), self._rates)
        seen = self._whiten @ torch.from_numpy(flow).double()[..., None]
        trust = torch.ones_like(seen[..., 0, 0])
        for _ in range(REWEIGHTINGS):
            weighted = (rates * trust[..., None, None]).flatten(1, 2).mT
            gram = weighted @ rates.flatten(1, 2) + 1e-3 * torch.eye(3)
            moves = torch.linalg.solve(gram, weighted @ seen.flatten(1, 2))
            trust = _trust(seen - rates @ moves[:, None])
        return moves[..., 0].numpy()


def _powers(heights: Array) -> Tensor:
    return torch.from_numpy(heights).double()[:, None] ** torch.arange(3)


def _trust(whitened_errors: Tensor) -> Tensor:
    return (TAIL + 2) / (TAIL + whitened_errors.square().sum((2, 3)))
