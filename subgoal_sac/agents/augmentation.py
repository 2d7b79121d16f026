"""Noise on the inputs of SAC's batches, so that it cannot learn a few episodes by heart."""

import numpy as np
import torch
from torch import Tensor

from subgoal_sac.agents.replay import Batch

ROWS = 4096  # drawn once, since fresh noise would cost a tenth of an update
FEW_EPISODES = 300


class InputNoise:
    """Like a ridge penalty, it counts for less as replay grows. It also goes by the share of
    episodes that fail, since it would blur the copy of a good teacher."""

    def __init__(self, gain: Tensor, spread: float, batch_size: int) -> None:
        """`spread` is in the units into which the actor's `gain` scales its inputs."""
        values = np.random.default_rng(0).standard_normal((ROWS + batch_size, len(gain)), "f")
        self._noise = torch.from_numpy(values).to(gain) * spread / gain

    def __call__(
        self, batch: Batch, episodes: int, failing: float, rng: np.random.Generator
    ) -> Batch:
        share, size = failing * min(FEW_EPISODES / episodes, 1) ** 0.5, len(batch.inputs)
        now, later = (self._noise[row : row + size] for row in rng.integers(ROWS, size=2))
        return batch._replace(
            inputs=batch.inputs.add(now, alpha=share),
            next_inputs=batch.next_inputs.add(later, alpha=share),
        )
