"""How a chunk of actions is picked from a policy's samples. docs/evaluate.md has the rules.

Chunks are `[horizon, action]`. The prior is what was left unexecuted of the last chunk, so its
row k and a new chunk's row k are the same moment.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from subgoal_sac.core.arrays import Array

Name = Literal["random", "ema", "coherence", "contrast", "bid", "sg", "ac", "sgac"]
COMPARE_SAMPLES = ("coherence", "contrast", "bid")
NEED_PRIOR = ("ema", "coherence", "ac", "sgac")
USE_WEAK = ("contrast", "bid")
GUIDED = ("sg", "sgac")
NOISE_MEMORY = 0.9


@dataclass(frozen=True)
class Sampler:
    name: Name
    mode_factor: int
    decay: float
    similarity: float
    normalise: Callable[[Array], Array]

    def choose(self, strong: Array, weak: Array, prior: Array, execute: int) -> Array:
        """`strong` and `weak` are samples of chunks. `weak` and `prior` may have no rows."""
        if self.name == "contrast":
            return strong[_contrast(strong, weak, len(strong) // self.mode_factor).argmin()]
        if self.name == "bid":
            return self._bidirectional(strong, weak, prior, execute)
        chunk, overlap = strong[0].copy(), len(prior)
        if self.name not in NEED_PRIOR or not overlap:
            return chunk
        if self.name == "coherence":
            return strong[self._backward(strong, prior).argmin()]
        if self.name == "ema":
            chunk[:overlap] = self.decay * prior + (1 - self.decay) * chunk[:overlap]
        elif self._agree(chunk[: min(execute, overlap)], prior[:execute]):
            chunk[:overlap] = prior
        return chunk

    def _bidirectional(self, strong: Array, weak: Array, prior: Array, execute: int) -> Array:
        if not len(prior):
            return strong[_contrast(strong, weak, len(strong) // 2).argmin()]
        kept = max(1, len(strong) // self.mode_factor)
        strong, weak = (
            s[self._backward(s, prior).argsort(stable=True)[:kept]] for s in (strong, weak)
        )
        reach = (strong.shape[1] * self.decay) ** 2
        share = reach / (reach + execute**2)
        backward, forward = self._backward(strong, prior), _contrast(strong, weak, kept // 2)
        return strong[(share * backward + (1 - share) * forward).argmin()]

    def _backward(self, samples: Array, prior: Array) -> Array:
        weights = self.decay ** np.arange(len(prior))
        return np.linalg.norm(samples[:, : len(prior)] - prior, axis=2) @ weights / weights.sum()

    def _agree(self, new: Array, old: Array) -> bool:
        new, old = self.normalise(new), self.normalise(old)
        lengths = np.linalg.norm(new, axis=1) * np.linalg.norm(old, axis=1)
        return bool(((new * old).sum(1) / lengths.clip(1e-12) >= self.similarity).all())


def _contrast(strong: Array, weak: Array, neighbours: int) -> Array:
    """Low for a sample that is near the other strong ones and far from the weak ones."""

    def nearest(others: Array, skipped: int) -> Array:
        distances = np.linalg.norm(strong[:, None] - others, axis=3).mean(2)
        kept = np.sort(distances)[:, skipped : skipped + max(1, neighbours)]
        return kept.sum(1) / max(1, kept.shape[1])

    return nearest(strong, skipped=1) - nearest(weak, skipped=0)


class ChunkNoise:
    """One episode's drift. It scales with the plan's own change, so a constant chunk gets none."""

    def __init__(self, scale: float) -> None:
        self._scale = scale
        self._drift: Array | None = None

    def __call__(self, chunk: Array, rng: np.random.Generator) -> Array:
        width = chunk.shape[1]
        direction = rng.choice([-1, 1], width) * rng.uniform(0.5, 1.5, width)
        fresh = self._scale * direction * np.diff(chunk, axis=0, append=chunk[-1:])
        before = fresh if self._drift is None else self._drift
        self._drift = NOISE_MEMORY * before + (1 - NOISE_MEMORY) * fresh
        return chunk + self._drift.cumsum(axis=0)
