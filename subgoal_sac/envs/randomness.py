"""Seeds the generators that an env may draw from in place of the seed that it is given."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def seed_attributes(owner: object, seed: int) -> None:
    """In place, since its parts may hold the same generators."""
    for name, value in vars(owner).items():
        words = np.random.SeedSequence([seed, *name.encode()])
        if isinstance(value, np.random.Generator):
            value.bit_generator.state = type(value.bit_generator)(words).state
        elif isinstance(value, np.random.RandomState | random.Random):
            value.seed(int(words.generate_state(1)[0]))


class GlobalGenerators:
    """One env's own state of the global generators, which all the envs of a worker share."""

    def __init__(self, seed: int) -> None:
        self._numpy = np.random.RandomState(seed).get_state()
        self._python = random.Random(seed).getstate()
        self._seed, self._torch = seed, None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        np.random.set_state(self._numpy)
        random.setstate(self._python)
        if torch := sys.modules.get("torch"):  # only an env that uses it has loaded it
            if self._torch is None:
                torch.manual_seed(self._seed)
            else:
                torch.set_rng_state(self._torch)
        yield
        self._numpy, self._python = np.random.get_state(), random.getstate()
        self._torch = torch.get_rng_state() if torch else None
