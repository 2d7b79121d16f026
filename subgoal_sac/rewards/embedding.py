"""The embedding in which progress is measured, over frozen features."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

from subgoal_sac.config import EmbeddingConfig
from subgoal_sac.core import timing
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.layers import mlp
from subgoal_sac.rewards.losses import Experience, TccLoss, TimeLoss

# The width is that of SAC's networks, and TCC's size is XIRL's.
WIDTH = 128
TCC_DIM = 32
NOISE_ROWS = 8192  # drawn once for a fit, since fresh noise costs as much as the update


class Embedding(nn.Module):
    """The mean of one network for each noise level; with no loss, the features themselves."""

    def __init__(self, feature_dim: int, config: EmbeddingConfig) -> None:
        super().__init__()
        self.config = config
        self._timed = config.loss not in ("tcc", "none")
        self._noises = [config.input_noise, *filter(None, [config.coarse_noise])]
        if config.loss in ("none", "keypoints"):
            self._noises = []
        self.networks = nn.ModuleList(
            mlp(feature_dim, WIDTH, 1 if self._timed else TCC_DIM) for _ in self._noises
        )

    def forward(self, features: Tensor) -> Tensor:
        embeddings = torch.stack([network(features) for network in self.networks] or [features])
        if self._timed:
            embeddings = embeddings.clamp(0, 1)
        return embeddings.mean(0)

    @torch.inference_mode()
    def embed(self, features: Array) -> Array:
        return self(torch.from_numpy(features).float()).numpy()

    def targets(self, demo_plans: Array) -> Array:
        """Where each keyframe of `[demos, keyframes, dim]` lies: `[keyframes, embedding]`."""
        if self._timed:
            # The labels themselves: fitted values bunch near 0 while early steps look like failure.
            return np.linspace(0, 1, demo_plans.shape[1], dtype=np.float32)[:, None]
        return self.embed(demo_plans).mean(axis=0)

    def fit(
        self, demos: Sequence[Array], own: Experience, updates: int, rng: np.random.Generator
    ) -> float:
        """Goes on from the present weights, a thread a network. Returns the mean last loss."""
        if not self.networks:
            return 0.0
        kind = TimeLoss if self._timed else TccLoss
        fit = partial(_fit, kind(demos, own, self.config.failure_weight), updates)
        unit = torch.from_numpy(rng.standard_normal((NOISE_ROWS, demos[0].shape[1]), np.float32))
        noises = [scale * unit for scale in self._noises]
        with ThreadPoolExecutor() as threads:
            return fmean(threads.map(fit, self.networks, noises, rng.spawn(len(noises))))


@timing.stage("reward")
def _fit(
    draw_loss: TimeLoss | TccLoss,
    updates: int,
    network: nn.Module,
    noise: Tensor,
    rng: np.random.Generator,
) -> float:
    def noisy(features: Array) -> Tensor:
        rows = torch.from_numpy(rng.integers(len(noise), size=features.shape[:-1]))
        return network(torch.from_numpy(features) + nn.functional.embedding(rows, noise))

    optimiser = torch.optim.AdamW(network.parameters(), lr=1e-3, fused=True)
    for _ in range(updates):
        loss = draw_loss(noisy, rng)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return loss.item()
