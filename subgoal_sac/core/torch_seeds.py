"""Seeds torch's global generator for a while, and leaves it as it was."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_one_at_a_time = threading.Lock()


@contextmanager
def seeded(rng: np.random.Generator | None = None) -> Iterator[None]:
    """From `rng`, or else with zero."""
    with _one_at_a_time, torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(2**32)) if rng else 0)
        yield
