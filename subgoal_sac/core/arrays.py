"""The array type, and the arithmetic on time series that several parts share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def interpolate(series: Array, times: Array) -> Array:
    """Linear interpolation along the first axis, which stands still past its ends."""
    times = np.clip(times, 0, len(series) - 1)
    before = times.astype(int)
    share = (times - before).reshape(-1, *[1] * (series.ndim - 1))
    return (1 - share) * series[before] + share * series[np.minimum(before + 1, len(series) - 1)]


def smoothed(series: Array, spread: float) -> Array:
    """A Gaussian mean of the nearby items along the first axis."""
    time = np.arange(len(series))
    weights = np.exp(-np.square((time[:, None] - time) / spread) / 2)
    return np.tensordot(weights / weights.sum(1, keepdims=True), series, 1)
