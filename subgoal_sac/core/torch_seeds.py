"""Seeds torch's global generator for a while, and leaves it as it was."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(rng: np.random.Generator | None = None) -> Iterator[None]:
    """From `rng`, or else with zero."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(2**32)) if rng else 0)
        yield
