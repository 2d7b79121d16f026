"""A small diffusion model of action chunks, given a short history of observations."""

from typing import Any

import torch
from diffusers import DDIMScheduler
from diffusers.models.embeddings import TimestepEmbedding, Timesteps
from torch import Tensor, nn

BLOCKS = 3
LEVEL_DIM = 32
NOISE_LEVELS = 100
SAMPLING_STEPS = 5


class ChunkDiffusion(nn.Module):
    """Chunks are `[batch, horizon, action]` in [-1, 1], and histories `[batch, history, dim]`."""

    def __init__(self, history: int, dim: int, horizon: int, action_dim: int, width: int) -> None:
        super().__init__()
        self.shape = horizon, action_dim
        self.level = nn.Sequential(
            Timesteps(LEVEL_DIM, True, 0), TimestepEmbedding(LEVEL_DIM, width)
        )
        self.seen = nn.Sequential(
            nn.Linear(history * dim, width), nn.SiLU(), nn.Linear(width, width)
        )
        self.first = nn.Linear(horizon * action_dim, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
            )
            for _ in range(BLOCKS)
        )
        self.last = nn.Linear(width, horizon * action_dim)
        self.scheduler: Any = DDIMScheduler(
            NOISE_LEVELS,
            beta_schedule="squaredcos_cap_v2",
            prediction_type="sample",
            timestep_spacing="trailing",
        )

    def forward(self, noisy: Tensor, levels: Tensor, history: Tensor) -> Tensor:
        """The clean chunk."""
        condition = self.level(levels) + self.seen(history.flatten(1))
        values = self.first(noisy.flatten(1))
        for block in self.blocks:
            values = values + block(values + condition)
        return self.last(values).view_as(noisy)

    def loss(self, history: Tensor, chunks: Tensor) -> Tensor:
        levels = torch.randint(NOISE_LEVELS, (len(chunks),))
        noisy = self.scheduler.add_noise(chunks, torch.randn_like(chunks), levels)
        return (self(noisy, levels, history) - chunks).square().mean()

    @torch.inference_mode()
    def sample(self, noise: Tensor, history: Tensor, earlier: Tensor, guidance: float) -> Tensor:
        """Guidance pushes away from what the history one step `earlier` would give.

        For one noisy chunk, the predicted noise is linear in the predicted clean chunk, so guiding
        either is the same.
        """
        chunks = noise
        self.scheduler.set_timesteps(SAMPLING_STEPS)
        for level in self.scheduler.timesteps:
            clean = self(chunks, level[None], history)
            if guidance:
                clean = clean + guidance * (clean - self(chunks, level[None], earlier))
            chunks = self.scheduler.step(clean, level, chunks).prev_sample
        return chunks
