"""From a robot's proprioception to its pose: standardised, and continuous where values jump."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.robots.rotations import FORMS, TURN, rotation_vector

# In one hand's proprioception, poses and actions alike:
POSITION, HEIGHT = slice(3), 2
WRIST = slice(3, -1)  # if it has one
LEAST_SPREAD = 1e-2
OTHER_UNIT = 10  # times warm-up's largest reading or longest step, which no robot exceeds at once
UNUSUAL = 3  # times warm-up's largest reading
UNITS = np.array([[360 / TURN], [100], [1000]])  # degrees to a radian; cm and mm to a metre


class WrongUnits(UserError, ValueError):
    """An export's callers expect a `ValueError`."""


class PoseMap(NamedTuple):
    mean: Array  # [values] of what `continuous` gives
    basis: Array  # [pose, values]
    angles: Array  # [readings] the middle of each one's range if it wraps round, or else NaN
    wrist: Array  # [rotations, 3, 3] the usual orientation of each that takes several readings
    forms: Sequence[tuple[int, str]] = [(WRIST.start, "rows")]  # the first reading of each
    turns: Array | float = TURN  # [readings] a whole turn in each one's unit, or else NaN
    # These are empty until the robot has been calibrated.
    largest: Array = np.zeros(0)  # [readings] in warm-up; infinite for a rotation's
    starts: Array = np.zeros(0)  # [2, readings] the least and the greatest size at a start, or NaN
    strides: Array = np.zeros(0)  # [pose] the longest step in warm-up; infinite if it is not driven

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

    def check(self, proprio: Array, previous: Array | None) -> None:
        """Refuses readings in other units. `previous` is the episode's last pose, if it has one.

        Readings may go anywhere, so long as they get there at a speed that the robot has.
        """
        if not self.largest.size:
            return
        size = np.abs(proprio)
        if previous is None:
            converted = (self.starts[0] <= size * UNITS) & (size * UNITS <= self.starts[1])
            wrong = self.too_large(proprio) | converted.any(0)
        else:
            values = self.continuous(proprio)
            leaps = np.abs(self.basis @ (values - self.mean) - previous) > OTHER_UNIT * self.strides
            leapt = [self.sources[i].start for i in np.flatnonzero(self.basis[leaps].any(0))]
            wrong = size > 2 * self.turns
            # A reset, or an angle's first wrap, is a leap too, but to a reading of a usual size.
            wrong[leapt] |= (size > UNUSUAL * self.largest)[leapt]
        if wrong.any():
            raise WrongUnits(
                f"The readings at {np.flatnonzero(wrong).tolist()} are {proprio[wrong]}, which is "
                "not the scale that they had in training. Give them in the training env's units: "
                "check degrees against radians, and millimetres against metres."
            )

    def too_large(self, proprio: Array) -> Array:
        """Which readings are of another order of size than any in warm-up."""
        if not self.largest.size:
            return np.zeros(proprio.shape, bool)
        return np.abs(proprio) > np.fmin(OTHER_UNIT * self.largest, 2 * self.turns)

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
