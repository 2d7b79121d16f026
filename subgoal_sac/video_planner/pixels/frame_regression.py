"""A first guess at the keyframes, in closed form: kernel ridge regression on the first frame."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.regression import kernel_inverse, leave_one_out
from subgoal_sac.utils.images import resize

MAX_CLIPS = 100
THINNING = 4
BLUR = 0.5  # in pixels, once thinned
WIDTHS = (0.25, 0.5, 1, 2, 4)  # as shares of the starts' mean squared distance
RIDGES = (0.003, 0.01, 0.03, 0.1, 0.3)
FREE_MEAN = 100.0


@dataclass(frozen=True)
class KeyframeRegression:
    clips: Array  # uint8 [clips, keyframes, height, width, 3]
    inverse: Array  # [clips, clips] of the kernel
    width: float

    @classmethod
    def fit(cls, clips: Array) -> "KeyframeRegression":
        """The kernel's width and the ridge are chosen by leaving clips out."""
        clips = clips[:MAX_CLIPS]
        starts, changes = describe(clips[:, 0]), _changes(clips)
        squares, products = cdist(starts, starts, "sqeuclidean"), changes @ changes.T
        fits = []
        for share, ridge in product(WIDTHS, RIDGES):
            width = share * squares.mean() + 1
            inverse = kernel_inverse(np.exp(-squares / width) + FREE_MEAN, ridge)
            left_out = leave_one_out(inverse)
            fits.append((np.trace(left_out @ products @ left_out.T), inverse, float(width)))
        return cls(clips, *min(fits, key=lambda fit: fit[0])[1:])

    @cached_property
    def starts(self) -> Array:
        return describe(self.clips[:, 0])

    def change(self, frame: Array) -> Array:
        """`[keyframes - 1, height, width, 3]` to add to `frame`.

        A clip that begins with this very frame is left out, so that the U-Net and the adapter
        learn from guesses that are as wrong as those for a new start.
        """
        squares = cdist(describe(frame[None]), self.starts, "sqeuclidean")[0]
        weights = self.inverse @ (np.exp(-squares / self.width) + FREE_MEAN)
        if len(self.clips) > 1 and squares[own := squares.argmin()] == 0:
            weights -= weights[own] * self.inverse[own] / self.inverse[own, own]
        blend = np.einsum("c,c...->...", (weights / weights.sum()).astype(np.float32), self.clips)
        return blend[1:] - blend[0]

    def state(self) -> dict[str, Array]:
        return {"clips": self.clips, "inverse": self.inverse, "width": np.array(self.width)}

    @classmethod
    def from_state(cls, state: dict[str, Array]) -> "KeyframeRegression":
        return cls(np.asarray(state["clips"]), np.asarray(state["inverse"]), float(state["width"]))


def describe(frames: Array) -> Array:
    height, width = (side // THINNING for side in frames.shape[1:3])
    small = resize(frames.astype(np.float32), height, width)
    return np.stack([cv2.GaussianBlur(frame, (0, 0), BLUR).ravel() for frame in small])


def _changes(clips: Array) -> Array:
    return (clips[:, 1:].astype(np.float32) - clips[:, :1]).reshape(len(clips), -1)
