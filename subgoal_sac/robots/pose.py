"""From a robot's proprioception to its pose: standardised, and continuous where values jump."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.robots.rotations import FORMS, TURN, rotation_vector

# In one hand's proprioception, poses and actions alike:
POSITION, HEIGHT = slice(3), 2
WRIST = slice(3, -1)  # if it has one
LEAST_SPREAD = 1e-2


class PoseMap(NamedTuple):
    mean: Array  # [values] of what `continuous` gives
    basis: Array  # [pose, values]
    angles: Array  # [readings] the middle of each one's range if it wraps round, or else NaN
    wrist: Array  # [rotations, 3, 3] the usual orientation of each that takes several readings
    forms: Sequence[tuple[int, str]] = ((WRIST.start, "rows"),)  # the first reading of each
    turns: Array | float = TURN  # [readings] a whole turn in each one's unit, or else NaN

    @classmethod
    def unscaled(cls, size: int) -> "PoseMap":
        return cls(np.zeros(size), np.eye(size), np.full(size, np.nan), np.zeros(0))

    def standardising(self, proprio: Array) -> "PoseMap":
        values = self.continuous(proprio)
        basis = np.diag(1 / values.std(0).clip(LEAST_SPREAD))
        return self._replace(mean=values.mean(0), basis=basis)

    def __call__(self, proprio: Array) -> Array:
        """Half precision, as replay keeps it. A policy without a pose ignores any readings."""
        values = self.continuous(proprio[..., : None if len(self.angles) else 0])
        return ((values - self.mean) @ self.basis.T).astype(np.float16)

    def continuous(self, proprio: Array) -> Array:
        """A rotation lies within half a turn of its middle: as an angle, or a rotation vector."""
        turns = np.broadcast_to(self.turns, self.angles.shape)
        unwrapped = self.angles + (proprio - self.angles + turns / 2) % turns - turns / 2
        values = np.where(np.isnan(self.angles), proprio, unwrapped)
        for first, name, middle in reversed(self._rotations):
            before, readings, after = np.split(values, [first, first + FORMS[name].size], axis=-1)
            radian = turns[first] / TURN
            turn = rotation_vector(FORMS[name].matrices(readings / radian) @ middle.T)
            values = np.concatenate([before, radian * turn, after], axis=-1)
        return values

    @property
    def sources(self) -> list[range]:
        """The readings that each value of `continuous` comes from."""
        sources = [range(index, index + 1) for index in range(len(self.angles))]
        for first, name, _ in reversed(self._rotations):
            end = first + FORMS[name].size
            sources[first:end] = [range(first, end)] * 3
        return sources

    @property
    def _rotations(self) -> list[tuple[int, str, Array]]:
        pairs = zip(self.forms, self.wrist.reshape(-1, 3, 3), strict=False)
        return [(first, name, middle) for (first, name), middle in pairs]

    def in_raw_units(self, poses: Array) -> Array:
        """Undoes the scale and the centring, though not a mix of several readings."""
        gains = np.linalg.norm(self.basis, axis=1)
        return (poses + self.basis @ self.mean) / np.where(gains, gains, 1)
