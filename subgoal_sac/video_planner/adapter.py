"""From the features of generated frames to those that real keyframes would have."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.regression import kernel_inverse, leave_one_out

MOST_CLIPS = 200
RIDGES = np.logspace(-3, 1, 9)  # as shares of the mean squared length of an input


class Adapter(NamedTuple):
    """Ridge regression over whole plans, solved over the clips, which are few."""

    centre: Array
    inputs: Array  # [clips, subgoals * dim]
    weights: Array  # [clips, subgoals * dim]
    mean: Array  # [subgoals, dim]

    @classmethod
    def fit(cls, generated: Array, real: Array) -> "Adapter":
        """Both are `[clips, subgoals, dim]`. The ridge is chosen by leaving clips out."""
        count = len(real)
        inputs = generated.reshape(count, -1).astype(np.float32)
        centre, mean = inputs.mean(0), real.mean(0, dtype=np.float32)
        inputs, targets = inputs - centre, (real - mean).reshape(count, -1)
        kernel = (inputs @ inputs.T).astype(float)
        unit = kernel.diagonal().mean() + 1e-6
        # The constant stands for the mean, which a left-out clip must not help to set.
        inverses = [kernel_inverse(kernel + 100 * unit, share * unit) for share in RIDGES]
        best = min(inverses, key=lambda each: np.square(leave_one_out(each) @ targets).sum())
        return cls(centre, inputs, (best @ targets).astype(np.float32), mean)

    def __call__(self, generated: Array) -> Array:
        shift = self.inputs @ (generated.ravel() - self.centre) @ self.weights
        return (self.mean + shift.reshape(self.mean.shape)).astype(np.float16)


def fit_adapter(
    draws: Sequence[Callable[..., Array]], clips: Sequence[Array], encode: Callable[[Array], Array]
) -> Adapter:
    """For each task, one of `draws` makes keyframes from a first frame and an `rng`."""
    rng, count = seeds.generator(seeds.Stream.ADAPTER), max(MOST_CLIPS // len(clips), 1)
    pairs = [
        (encode(draw(clip[0], rng=rng)[1:]), encode(clip[1:]))
        for draw, own in zip(draws, clips, strict=True)
        for clip in own[:count]
    ]
    return Adapter.fit(*map(np.stack, zip(*pairs, strict=True)))
