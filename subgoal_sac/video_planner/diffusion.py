"""Samples how the next waypoints' poses and keypoints differ from the prior's, both at once."""

from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array

HORIZON = 12  # waypoints: over a third of a default Meta-World plan


class SubgoalDiffusion(NamedTuple):
    """A denoiser in the principal components of those differences.

    With its network at zero, it is exact for a Gaussian. The network learns the rest.
    """

    mean: Array  # [HORIZON, state]
    basis: Array  # [components, HORIZON, state]
    variances: Array  # [components]
    centre: Array  # [condition]
    spread: Array  # [condition]
    weights: list[Array]  # of each layer
    biases: list[Array]
    has_prior: bool  # false where the regression explains too little, so that this is all

    def sample(
        self, condition: Array, steps: int, temperature: float, rng: np.random.Generator
    ) -> Array:
        """`[HORIZON, state]`, by DDIM. One step gives the conditional mean."""
        given = (condition - self.centre) / self.spread
        noisy = temperature * rng.standard_normal(len(self.variances))
        for level in np.linspace(1, 1 / steps, steps):
            values = np.r_[given, (1 - level) * noisy, 4 * level - 2].astype(np.float32)
            for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
                values = values @ weight + bias
                values *= (1 + np.tanh(values / 2)) / 2  # SiLU
            skip, gain = preconditioning(self.variances, level)
            clean = skip * noisy + gain * (values @ self.weights[-1] + self.biases[-1])
            noisy += (clean - noisy) / (steps * level)
        return self.mean + np.tensordot(noisy, self.basis, 1)


def preconditioning(variances: Array, level: float | Array) -> tuple[Array, Array]:
    """For `(1 - level) * clean + level * noise`: a Gaussian's denoiser, and its error."""
    total = (1 - level) ** 2 * variances + level**2
    return (1 - level) * variances / total, np.sqrt(variances / total) * level
