"""A demo reader: a function from `demos.path` to episodes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def npy_files(path: Path) -> Iterator[NDArray[np.uint8]]:
    """Each episode is upright RGB `[time, height, width, 3]`."""
    for file in sorted(path.glob("*.npy")):
        yield np.load(file, mmap_mode="r")
