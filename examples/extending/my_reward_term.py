"""A reward term: a function that scores a whole episode."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def effort(episode: dict[str, NDArray[Any]]) -> NDArray[Any]:
    """One value for each action. `features` and `proprio` have a row more than `actions`."""
    return -0.01 * np.square(episode["actions"]).sum(axis=1)
