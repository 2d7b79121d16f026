"""A policy for `my_simulator` that often misses: it goes only half of the way to the side."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK = 4


def act(batch: dict[str, Any]) -> NDArray[np.float64]:
    (videos,) = batch["images"].values()
    chunks = []
    for video, states, seed in zip(videos, batch["state"], batch["seed"], strict=True):
        red = video[-1, ..., 0].astype(int) - video[-1, ..., 2] > 90
        target = (np.argwhere(red).mean(0)[::-1] + 0.5) / len(red)
        aim = (target + np.array([0.5, target[1]])) / 2 + np.random.default_rng(seed).normal(
            0, 0.005, 2
        )
        chunks.append(np.tile((5 * (aim - states[-1])).clip(-1, 1), (CHUNK, 1)))
    return np.stack(chunks)
