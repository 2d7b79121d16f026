"""Gaussian-process regression that knows its own error on episodes that it has not seen."""

from collections.abc import Sequence

import numpy as np
import torch

from subgoal_sac.core.arrays import Array


class Distances:
    """To the rows of one group of features, squared, in units of their usual distance."""

    def __init__(self, seen: Array) -> None:
        self._centre = seen.mean(0, np.float32)
        self._unit = float(np.sqrt(2 * np.square(seen - self._centre).sum(1).mean())) + 1e-6
        self._rows = (seen - self._centre) / np.float32(self._unit)

    def __call__(self, features: Array) -> Array:
        rows = (features - self._centre) / np.float32(self._unit)
        own, others = (np.einsum("ij,ij->i", each, each) for each in (rows, self._rows))
        return (own[:, None] + others - 2 * rows @ self._rows.T).clip(0)


class GaussianProcess:
    def __init__(self, distances: Array, targets: Array, noise: Array) -> None:
        """`distances` are squared, between all rows, and `noise` is each row's variance."""
        kernel = torch.from_numpy(np.exp(-distances) + np.diag(noise)).double()
        self._inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel)).numpy()
        self._mean, self._noise = np.average(targets, 0, 1 / noise), noise
        self._weights = self._inverse @ (targets - self._mean)

    def __call__(self, distances: Array) -> tuple[Array, Array]:
        """The mean, and the share of the prior's variance that the data leaves."""
        likeness = np.exp(-distances, dtype=float)
        variance = 1 - np.einsum("ij,ij->i", likeness @ self._inverse, likeness)
        return likeness @ self._weights + self._mean, variance.clip(0)

    def held_out(self, episodes: Sequence[slice]) -> tuple[Array, Array]:
        """The errors and variances of those rows, when each episode is left out in turn."""
        covariances = [np.linalg.inv(self._inverse[rows, rows]) for rows in episodes]
        pairs = list(zip(covariances, episodes, strict=True))
        errors = [covariance @ self._weights[rows] for covariance, rows in pairs]
        variances = [covariance.diagonal() - self._noise[rows] for covariance, rows in pairs]
        return np.concatenate(errors), np.concatenate(variances)
