"""Fixed linear maps that turn raw values into inputs of a good size and scale."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import linalg
from torch import Tensor
from torch.nn import functional

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.tensor_files import as_arrays

MAX_FITTED_FRAMES = 2400
LARGE_BASIS = 10**5  # values


@dataclass(frozen=True)
class Projection:
    mean: Array
    basis: Array | None  # [dim, raw dim]; None leaves the values as they are
    steps: Array | None = None  # [dim] the unit of each row, if the basis is in int8

    def __call__(self, raw: Array) -> Array:
        """Half precision, as replay keeps it, so that acting and learning see the same values."""
        if self.basis is None:
            return raw.astype(np.float16)
        centred = torch.from_numpy(raw.astype(np.float32) - self.mean)
        # Row by row, so that a frame's features do not depend on the frames beside it.
        return torch.cat([self._product(row) for row in centred.split(1)]).half().numpy()

    @cached_property
    def _product(self) -> Callable[[Tensor], Tensor]:
        basis = torch.as_tensor(self.basis)
        if self.steps is None:
            return lambda row: row @ basis.T
        levels, steps = basis.bfloat16(), torch.from_numpy(self.steps)  # These are exact.
        return lambda row: functional.linear(row.bfloat16(), levels) * steps

    def quantised(self) -> "Projection":
        """In float32, a large basis would push all else out of the CPU's caches at each frame."""
        if self.basis is None or self.steps is not None:
            return self
        basis = torch.from_numpy(self.basis)
        if basis.numel() < LARGE_BASIS:
            return self
        steps = (basis.abs().amax(dim=1) / 127).clamp(min=1e-20).bfloat16()
        levels = (basis / steps[:, None]).round().clamp(-127, 127).to(torch.int8)
        return Projection(self.mean, levels.numpy(), steps.float().numpy())

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Projection":
        return cls(**as_arrays(state)).quantised()


IDENTITY = Projection(np.zeros(0, np.float32), None)


def principal_components(raw: Array, dim: int) -> Projection:
    """Half-whitened PCA with unit mean variance: small motions count, yet noise stays small."""
    if dim == 0:
        return IDENTITY
    rows = raw[:: -(-len(raw) // MAX_FITTED_FRAMES)].astype(np.float32)
    mean, count = rows.mean(0), len(rows)
    rows -= mean
    # There are far fewer frames than values in each, so it goes by the frames' products.
    largest = max(count - dim, 0), count - 1
    squares, mixes = (x[..., ::-1] for x in linalg.eigh(rows @ rows.T, subset_by_index=largest))
    singular = np.sqrt(squares.clip(max(1e-6 * squares[0], 1e-12)))
    spread = singular / count**0.5
    basis = np.zeros((dim, rows.shape[1]), np.float32)  # rows past the data's rank stay zero
    basis[: len(spread)] = (mixes / (singular * np.sqrt(spread * spread.mean()))).T @ rows
    return Projection(mean, basis).quantised()


def standardisation(raw: Array) -> Projection:
    raw = raw.astype(np.float32)
    spread = np.maximum(raw.std(axis=0), 1e-2)
    return Projection(raw.mean(axis=0), np.diag(1 / spread).astype(np.float32))
