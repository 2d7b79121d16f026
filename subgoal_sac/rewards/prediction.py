"""The interface of a reward model, and what the wrappers and the trainer do with its answers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError

DEFAULT_MAX_FRAMES = 8
KEPT_FRAMES = 256

# Histories `[time, height, width, 3]` and texts, to progress and the probability of success.
Model = Callable[[list[Array], list[str]], Any]


class Prediction(NamedTuple):
    progress: Array  # [cameras]
    success: Array  # [cameras]; NaN from a model that does not estimate it


class History:
    """An episode's frames. In a long one they are thinned evenly, so memory stays bounded."""

    def __init__(self, first: Sequence[Array], max_frames: int) -> None:
        self._limit = max(KEPT_FRAMES, 2 * max_frames)
        self._spacing = 1
        self.times, self.successes = [0], [False]
        self.views = [list(first)]  # by time, then by camera

    def add(self, views: Sequence[Array], success: bool) -> None:
        time = self.times[-1] + 1
        if len(self.times) > self._limit:
            self._spacing *= 2
        if len(self.times) > self._limit or self.times[-1] % self._spacing:
            rows = [row for row, kept in enumerate(self.times) if kept % self._spacing == 0]
            self.times = [self.times[row] for row in rows]
            self.successes = [self.successes[row] for row in rows]
            self.views = [self.views[row] for row in rows]
        self.times.append(time)
        self.successes.append(success)
        self.views.append(list(views))


def frame_cap(model: Model, asked: int | None) -> int:
    return asked or getattr(model, "max_frames", DEFAULT_MAX_FRAMES)


def spread(items: Sequence[Any], cap: int) -> list[Any]:
    """At most `cap`, evenly over the whole. The last is always among them."""
    count = min(cap, len(items))
    return [items[row] for row in np.linspace(len(items) - 1, 0, count).round().astype(int)[::-1]]


def predict(
    model: Model, episodes: Sequence[Sequence[Sequence[Array]]], texts: Sequence[str]
) -> list[Prediction]:
    """One call for all cameras of all episodes, whose frames come by time and then by camera."""
    histories = [np.stack(video) for views in episodes for video in zip(*views, strict=True)]
    cameras = len(histories) // len(episodes)
    answer = model(histories, [text for text in texts for _ in range(cameras)])
    try:
        progress, success = answer
        success = np.full(len(histories), np.nan) if success is None else _numbers(success)
        table = np.stack([_numbers(progress), success], axis=1).reshape(len(episodes), cameras, 2)
    except (TypeError, ValueError):
        raise UserError(
            "A reward model must return (progress, success): a finite number for each of its "
            f"{len(histories)} histories in both, or None for success."
        ) from None
    return [Prediction(*rows.T) for rows in table]


def voted_success(probabilities: Sequence[float], votes: int, threshold: float) -> bool:
    """Whether most of the last `votes` estimates reach the threshold."""
    if not votes:
        return False
    latest = np.array(probabilities)[-votes:]
    if np.isnan(latest).any():
        raise UserError("stop_votes needs a reward model that estimates success.")
    return len(latest) == votes and bool((latest >= threshold).sum() > votes / 2)


def _numbers(values: Any) -> Array:
    numbers = np.array([float(value) for value in values])
    if not np.isfinite(numbers).all():
        raise ValueError
    return numbers
