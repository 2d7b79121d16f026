"""What an embedding is fitted by. Each loss draws its own batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from subgoal_sac.core.arrays import Array

# Set by hand, for quick updates on one core.
BATCH = 128
TCC_VIDEOS = 4
TCC_FRAMES = 32

Embed = Callable[[Array], Tensor]


@dataclass(frozen=True)
class Experience:
    """Samples of the agent's own frames, as features `[frames, dim]`."""

    failures: Array
    successes: Array
    success_times: Array  # [frames] from 0 at the start to 1 at the first success


class TimeLoss:
    """Regresses a frame's time in its episode. Failed episodes never leave time 0."""

    def __init__(self, demos: Sequence[Array], own: Experience, failure_weight: float) -> None:
        demo_times = np.concatenate([np.linspace(0, 1, len(demo)) for demo in demos])
        share = 0.5 if len(own.successes) else 1.0
        groups = [
            (np.concatenate(demos), demo_times, share),
            (own.successes, own.success_times, share),
            (own.failures, np.zeros(len(own.failures)), failure_weight),
        ]
        frames, times, weights = zip(*(group for group in groups if len(group[0])), strict=True)
        self._frames = np.concatenate(frames)
        self._times = np.concatenate(times, dtype=np.float32)
        self._weights = torch.tensor(weights)
        self._bounds = np.cumsum([0, *map(len, frames)])[:, None]

    def __call__(self, embed: Embed, rng: np.random.Generator) -> Tensor:
        rows = rng.integers(self._bounds[:-1], self._bounds[1:], (len(self._weights), BATCH))
        errors = embed(self._frames[rows])[..., 0] - torch.from_numpy(self._times[rows])
        return self._weights @ errors.square().mean(1)


class TccLoss:
    """Temporal cycle consistency between demos, with failures pulled toward their start."""

    def __init__(self, demos: Sequence[Array], own: Experience, failure_weight: float) -> None:
        self._demos = demos
        self._ends = np.stack([demo[[0, -1]] for demo in demos])
        self._failures = own.failures
        self._failure_weight = failure_weight

    def __call__(self, embed: Embed, rng: np.random.Generator) -> Tensor:
        times = rng.random((TCC_VIDEOS, TCC_FRAMES), np.float32)
        picks = np.resize(rng.permutation(len(self._demos)), TCC_VIDEOS).tolist()
        chosen = [self._demos[index] for index in picks]
        clips = [demo[(t * len(demo)).astype(int)] for demo, t in zip(chosen, times, strict=True)]
        loss = cycle_loss(embed(np.stack(clips)), torch.from_numpy(times))
        if not (len(self._failures) and self._failure_weight):
            return loss
        origin, goal = embed(self._ends).detach().mean(0)
        span = (goal - origin).square().sum().clamp(min=1e-6)
        failed = embed(self._failures[rng.integers(len(self._failures), size=BATCH)])
        return loss + self._failure_weight * (failed - origin).square().sum(1).mean() / span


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
