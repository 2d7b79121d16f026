"""The probability that a frame shows success."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.layers import mlp

# Set by hand, on the tasks that the method was tuned on.
WIDTH = 128
BATCH = 64  # from each group
NOISE = 0.3
UNFINISHED = 0.97  # of a demo: nearer to its end, a frame may show either


class SuccessEstimator(nn.Module):
    def __init__(self, feature_dim: int) -> None:
        super().__init__()
        self.network = mlp(feature_dim, WIDTH, 1)

    @torch.inference_mode()
    def estimate(self, features: Array) -> Array:
        return self.network(torch.from_numpy(features).float())[:, 0].sigmoid().numpy()

    def fit(
        self,
        demos: Sequence[Array],
        own: Array,
        solved: Array,
        updates: int,
        rng: np.random.Generator,
    ) -> None:
        """Goes on from the present weights. `solved` is the simulator's flag for each own frame."""
        ends = np.stack([demo[-1] for demo in demos])
        earlier = np.concatenate([demo[: max(1, int(UNFINISHED * len(demo)))] for demo in demos])
        # Each kind counts alike, however few its frames.
        kinds = [(np.concatenate([ends, own[solved]]), 1.0), (earlier, 0.0), (own[~solved], 0.0)]
        groups, labels = zip(*(kind for kind in kinds if len(kind[0])), strict=True)
        targets = torch.tensor(labels).repeat_interleave(BATCH)
        optimiser = torch.optim.AdamW(self.parameters(), lr=1e-3, fused=True)
        for _ in range(updates):
            batch = np.concatenate([rng.choice(group, BATCH) for group in groups], dtype=np.float32)
            batch += NOISE * rng.standard_normal(batch.shape, np.float32)
            logits = self.network(torch.from_numpy(batch))[:, 0]
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(logits, targets).backward()
            optimiser.step()
