"""The network that denoises whole plans, and its noise schedule."""

from functools import cache
from typing import Any

import diffusers  # Its classes take seconds to import, so they are looked up only when needed.
import numpy as np
import torch
from torch import Tensor, nn

from subgoal_sac.core.arrays import Array

NOISE_LEVELS = 100
WIDTH = 192


class Denoiser(nn.Module):
    """It predicts the clean plan. Its first half guesses that from the condition alone, so the
    second need only tell which of the possible plans the noise leans toward."""

    centre: Tensor
    spread: Tensor

    def __init__(self, condition: int, components: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(condition))
        self.register_buffer("spread", torch.ones(condition))
        self.context = _layers(condition, WIDTH)
        self.guess = nn.Linear(condition + WIDTH, components)
        self.refine = nn.Sequential(
            _layers(WIDTH + components + 1, WIDTH), nn.Linear(WIDTH, components)
        )

    def forward(self, condition: Tensor, noisy: Tensor, signal: Tensor) -> Tensor:
        return self.halves(condition, noisy, signal)[1]

    def halves(self, condition: Tensor, noisy: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        given = (condition - self.centre) / self.spread
        context = self.context(given)
        guess = self.guess(torch.cat([given, context], 1))
        lean = signal * (noisy - signal * guess.detach())
        return guess, guess + self.refine(torch.cat([context, lean, 4 * signal - 2], 1))

    @torch.inference_mode()
    def denoise(self, *inputs: Array) -> Array:
        return self(*(torch.tensor(each, dtype=torch.float32) for each in inputs)).numpy()


def _layers(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())


def scheduler() -> Any:
    return diffusers.DDIMScheduler(
        NOISE_LEVELS,
        beta_schedule="squaredcos_cap_v2",
        prediction_type="sample",
        timestep_spacing="trailing",
        clip_sample=False,
    )


@cache
def schedule(steps: int) -> Array:
    """See `Sampler.schedule`. A DDIM step is linear, so an export can take it without torch."""
    ddim, (clean, noisy) = scheduler(), torch.eye(2)
    ddim.set_timesteps(steps)
    rows = [
        [ddim.alphas_cumprod[level].sqrt(), *ddim.step(clean, level, noisy).prev_sample]
        for level in ddim.timesteps
    ]
    rows[-1][1:] = 1, 0  # The last step keeps no noise, even if `steps` does not divide the levels.
    return np.array(rows, float)
