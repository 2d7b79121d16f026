"""Ridge regression. An export runs it too, so it needs only NumPy."""

import numpy as np

from subgoal_sac.core.arrays import Array

REWEIGHTINGS = 15


def ridge(inputs: Array, targets: Array, penalty: Array | float, trust: Array | float = 1) -> Array:
    """The weights `[inputs, targets]`. `penalty` may differ by input, and `trust` by row."""
    gram = inputs.T @ (trust * inputs)
    return np.linalg.solve(gram + penalty * np.eye(len(gram)), inputs.T @ (trust * targets))


def robust_ridge(inputs: Array, targets: Array, penalty: Array | float, near: float) -> Array:
    """The same, where rows that it misses by far more than `near` hardly count."""
    trust = np.ones((len(inputs), 1))
    for _ in range(REWEIGHTINGS):
        weights = ridge(inputs, targets, penalty, trust)
        misses = np.linalg.norm(inputs @ weights - targets, axis=1, keepdims=True)
        trust = 1 / (1 + np.square(misses / near))
    return weights


def kernel_inverse(kernel: Array, penalty: float) -> Array:
    """Times the targets, it gives the weights of kernel ridge regression."""
    return np.linalg.inv(kernel + penalty * np.eye(len(kernel)))


def leave_one_out(inverse: Array) -> Array:
    """Times the targets, it gives each row's error when that row is left out of the fit."""
    return inverse / inverse.diagonal()[:, None]
