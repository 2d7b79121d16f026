"""A teacher cloned from the demos' actions."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from subgoal_sac.config import GuideConfig
from subgoal_sac.core.arrays import Array
from subgoal_sac.utils.layers import mlp

# A common size for a small policy. It was not searched.
WIDTH = 256
BATCH = 128
NOISE_ROWS = 8192  # drawn once for a fit, since fresh noise costs as much as the update


class Examples(NamedTuple):
    features: Array  # [frames, dim]
    actions: Array  # [frames, action]


class BehaviourCloning(nn.Module):
    """It sees no proprioception: videos have none, and it must act on where things are."""

    def __init__(self, feature_dim: int, end_dim: int, action_dim: int) -> None:
        """A clone of several tasks tells them apart by `end_dim` features of the last keyframe."""
        super().__init__()
        self.network, self._end_dim = mlp(feature_dim + end_dim, WIDTH, action_dim), end_dim

    def forward(self, features: Tensor, ends: Tensor) -> Tensor:
        return self.network(torch.cat([features, ends[:, : self._end_dim]], 1)).clamp(-1, 1)

    @torch.inference_mode()
    def act(self, features: Array, ends: Array) -> Array:
        return self(*(torch.from_numpy(each).float() for each in (features, ends))).numpy()

    def fit(
        self, examples: Examples, ends: Array, config: GuideConfig, rng: np.random.Generator
    ) -> None:
        inputs = np.c_[examples.features, ends[:, : self._end_dim]]
        features, actions = (torch.from_numpy(x).float() for x in (inputs, examples.actions))
        batches = rng.integers(len(actions), size=(config.fit_updates, BATCH))
        unit = rng.standard_normal((NOISE_ROWS, features.shape[1]), np.float32)
        jitter = torch.from_numpy(config.input_noise * unit)
        optimiser = torch.optim.AdamW(self.parameters(), lr=2e-3, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
        for rows in torch.from_numpy(batches):
            first = rng.integers(NOISE_ROWS - BATCH)
            predicted = self.network(features[rows] + jitter[first : first + BATCH])
            loss = nn.functional.smooth_l1_loss(predicted, actions[rows], beta=0.3)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
