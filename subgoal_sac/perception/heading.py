"""Adds an object's heading to the keypoints, as three more: its centre, and two dials.

The dials stand above the picture. One turns with the object, and the other slides by its angle, so
both a grasp's offset and a wrist's turn are linear in them.
"""

from typing import Any, NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import is_visible
from subgoal_sac.perception.keypoints import KeypointDetector
from subgoal_sac.perception.outlines import ANGLES, Moments, Outline, Region

DIALS, NEEDLE = np.array([25 - 30j, 75 - 30j]), 6.0  # in percent of the frame's height
WHOLE = 0.9  # the least likeness to the object's shape, at which nothing is taken to hide it
REACH = 4.0  # radii of gyration round its keypoints, beyond which a look-alike does not count


class HeadingDetector(NamedTuple):
    keypoints: dict[str, Any]  # a `KeypointDetector`
    anchors: Array  # [keypoints] true for those on the object
    weights: Array  # of its `Outline`
    bias: float
    radius: float
    squash: float  # by which the camera foreshortens the plane in which it turns
    harmonics: Array  # [2, ORDERS] their real and imaginary parts, at its usual heading
    symmetry: int  # how many of its headings look alike

    @property
    def on_objects(self) -> Array:
        return np.r_[self.keypoints["on_objects"], [True] * 3]

    def __call__(self, fine: Array, coarse: Array) -> tuple[Array, Array]:
        places, confidence = KeypointDetector(**self.keypoints)(fine, coarse)
        seen = self.anchors & is_visible(confidence)
        anchor = np.median(places[seen if seen.any() else self.anchors], axis=0) @ [1, 1j]
        region = Region(anchor, REACH * self.radius, self.squash)
        found = Outline(self.weights, self.bias).moments(fine, region)
        angle, likeness = heading(found, [1, 1j] @ self.harmonics, self.symmetry)
        added = np.r_[found.centre, DIALS + NEEDLE * np.array([np.exp(1j * angle), angle])]
        whole = [float(seen.any() and likeness > WHOLE)] * 3
        return np.r_[places, np.c_[added.real, added.imag]], np.r_[confidence, whole]


def heading(found: Moments, shape: Array, symmetry: int) -> tuple[float, float]:
    """The turn from `shape` that is nearest to none, and the cosine between the two then."""
    likeness, period = found.likeness(shape), 2 * np.pi / symmetry
    angle = (ANGLES[likeness.argmax()] + period / 2) % period - period / 2
    return angle, likeness.max() / (np.linalg.norm(found.harmonics) * np.linalg.norm(shape) + 1e-9)
