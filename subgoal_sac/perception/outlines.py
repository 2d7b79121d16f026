"""Reads a body's place and heading off its whole outline in the encoder's fine map.

A heatmap's peak tells neither end of a plain object from the other, so it cannot follow a turn.
"""

from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.perception.keypoints import cell_centres

ORDERS = np.arange(1, 9)  # Higher ones are lost between the map's cells.
ANGLES = np.radians(np.arange(0, 360, 0.5))


class Moments(NamedTuple):
    """Places are complex: across and down, in percent of the frame's height."""

    area: float  # in cells
    centre: complex
    radius: float  # of gyration
    harmonics: Array  # [ORDERS] of its inertia round that centre, as shares of the whole

    def likeness(self, other: Array) -> Array:
        """`[ANGLES]`: to the body with the harmonics `other`, if that were turned by each."""
        return (np.exp(-1j * ANGLES[:, None] * ORDERS) @ (self.harmonics * other.conj())).real


class Region(NamedTuple):
    """A disc in which a body is sought, on a plane that the camera foreshortens by `squash`."""

    centre: complex = 0
    radius: float = np.inf
    squash: float = 1


WHOLE_PICTURE = Region()


class Outline(NamedTuple):
    """Logistic regression, from a cell's features to the share of it that the body covers."""

    weights: Array  # [fine channels]
    bias: float

    def mask(self, fine: Array) -> Array:
        """`[height, width]`. The faint answers of the far more numerous other cells are cut off."""
        return np.tanh((fine @ self.weights + self.bias) / 2).clip(0)

    def moments(self, fine: Array, region: Region = WHOLE_PICTURE) -> Moments:
        places = cell_centres(*fine.shape[:2]) @ [1, 1j]
        mask = self.mask(fine).ravel() * (np.abs(places - region.centre) < region.radius)
        shares = mask / ((area := float(mask.sum())) + 1e-9)
        offsets = places - (centre := shares @ places)
        offsets.imag /= region.squash
        inertia = shares * np.abs(offsets) ** 2
        total, cells = float(inertia.sum()) + 1e-9, inertia > 0
        harmonics = inertia[cells] @ np.exp(1j * np.angle(offsets[cells, None]) * ORDERS) / total
        return Moments(area, centre, total**0.5, harmonics)


class OutlineDetector(NamedTuple):
    """Keypoints on a ring that moves and turns with one object."""

    weights: Array
    bias: float
    area: float  # of the whole object
    radius: float
    harmonics: Array  # [2, ORDERS] their real and imaginary parts, at a heading of 0
    on_objects: Array  # [keypoints] all true

    def __call__(self, fine: Array, coarse: Array) -> tuple[Array, Array]:
        found, count = Outline(self.weights, self.bias).moments(fine), len(self.on_objects)
        heading = ANGLES[found.likeness([1, 1j] @ self.harmonics).argmax()]
        angles = heading + 2 * np.pi * np.arange(count) / count
        ring = found.centre + self.radius * np.exp(1j * angles)
        return np.c_[ring.real, ring.imag], np.full(count, min(found.area / self.area, 1))
