"""The embedding in which progress is measured, over frozen features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from subgoal_sac.config import EmbeddingConfig
from subgoal_sac.records import Array

WIDTH = 128
BATCH = 128
TCC_DIM = 32
TCC_VIDEOS = 4
TCC_FRAMES = 32


@dataclass(frozen=True)
class Experience:
    """Samples of the agent's own frames, as features `[frames, dim]`."""

    failures: Array
    successes: Array
    success_times: Array  # [frames] from 0 at the start to 1 at the first success


class Embedding(nn.Module):
    def __init__(self, feature_dim: int, config: EmbeddingConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.Sequential(
            nn.Linear(feature_dim, WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, 1 if config.loss == "time" else TCC_DIM),
        )

    @torch.inference_mode()
    def embed(self, features: Array) -> Array:
        embeddings = self.layers(torch.from_numpy(features).float())
        return (embeddings.clamp(0, 1) if self.config.loss == "time" else embeddings).numpy()

    def targets(self, demo_plans: Array) -> Array:
        """Where each keyframe of `[demos, keyframes, dim]` lies: `[keyframes, embedding]`."""
        if self.config.loss == "time":
            # The labels themselves: fitted values bunch near 0 while early steps look like failure.
            return np.linspace(0, 1, demo_plans.shape[1], dtype=np.float32)[:, None]
        return self.embed(demo_plans).mean(axis=0)

    def fit(
        self, demos: Sequence[Array], own: Experience, updates: int, rng: np.random.Generator
    ) -> float:
        """Goes on from the present weights. Returns the last loss."""
        optimiser = torch.optim.AdamW(self.parameters(), lr=1e-3, fused=True)
        frames = np.concatenate(demos)
        times = np.concatenate([np.linspace(0, 1, len(demo)) for demo in demos])
        ends = torch.from_numpy(np.stack([demo[[0, -1]] for demo in demos])).float()

        def noisy(features: Array) -> Tensor:
            noise = self.config.input_noise * rng.standard_normal(features.shape, np.float32)
            return self.layers(torch.from_numpy(features + noise))

        def regression(features: Array, labels: Array) -> Tensor:
            rows = rng.integers(len(features), size=BATCH)
            return (noisy(features[rows])[:, 0] - torch.from_numpy(labels[rows])).square().mean()

        for _ in range(updates):
            if self.config.loss == "time":
                loss = regression(frames, times)
                if len(own.successes):
                    loss = (loss + regression(own.successes, own.success_times)) / 2
                origin, span = torch.zeros(1), torch.ones(())
            else:
                clips, clip_times = _sample_clips(demos, rng)
                loss = cycle_loss(noisy(clips), torch.from_numpy(clip_times))
                origin, goal = self.layers(ends).detach().mean(0)
                span = (goal - origin).square().sum().clamp(min=1e-6)
            if len(own.failures) and self.config.failure_weight:
                failed = noisy(own.failures[rng.integers(len(own.failures), size=BATCH)])
                pull = (failed - origin).square().sum(1).mean() / span
                loss = loss + self.config.failure_weight * pull
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return loss.item()


def cycle_loss(embeddings: Tensor, times: Tensor) -> Tensor:
    """TCC: a frame's soft neighbour in another video must lead back to the frame's own time.

    `embeddings` is `[videos, frames, dim]`, `times` `[videos, frames]`.
    """

    def attend(queries: Tensor, keys: Tensor) -> Tensor:
        distances = (queries[:, :, None] - keys[:, None]).square().mean(-1)
        return (-distances / 0.1).softmax(-1)

    others = embeddings.roll(1, dims=0)
    neighbours = attend(embeddings, others) @ others
    returned = (attend(neighbours, embeddings) * times[:, None]).sum(-1)
    return (returned - times).square().mean()


def _sample_clips(demos: Sequence[Array], rng: np.random.Generator) -> tuple[Array, Array]:
    times = rng.random((TCC_VIDEOS, TCC_FRAMES), np.float32)
    chosen = [demos[i] for i in np.resize(rng.permutation(len(demos)), TCC_VIDEOS).tolist()]
    clips = [demo[(t * len(demo)).astype(int)] for demo, t in zip(chosen, times, strict=True)]
    return np.stack(clips), times
