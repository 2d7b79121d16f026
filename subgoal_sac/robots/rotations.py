"""The forms in which a robot may give a rotation. An export runs this, so it cannot be SciPy's."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array

TURN = 2 * np.pi


class Form(NamedTuple):
    size: int
    matrices: Callable[[Array], Array]  # from `[..., size]` readings, with angles in radians
    angular: bool = False  # whether its readings are angles, or else parts of unit vectors


def orientation(rows: Array) -> Array:
    """`[..., 3, 3]`: a rotation matrix, from its first two rows."""
    x, y = rows[..., :3], rows[..., 3:]
    return np.stack([x, y, np.cross(x, y)], axis=-2)


def rotation_vector(matrices: Array) -> Array:
    """It holds for turns of under 180°."""
    sines = (matrices - matrices.mT)[..., [2, 0, 1], [1, 2, 0]] / 2
    cosine = (np.trace(matrices, axis1=-2, axis2=-1) - 1) / 2
    sine = np.linalg.norm(sines, axis=-1)
    return sines * (np.arctan2(sine, cosine) / np.maximum(sine, 1e-9))[..., None]


def _from_quaternion(parts: Array) -> Array:
    v, w = parts[..., None, :3], parts[..., None, 3:]
    return (w**2 - v @ v.mT) * np.eye(3) + 2 * (v.mT @ v + w * np.cross(np.eye(3), v))


def _from_vector(vectors: Array) -> Array:
    angle = np.linalg.norm(vectors, axis=-1, keepdims=True)
    parts = vectors * np.sinc(angle / TURN) / 2, np.cos(angle / 2)
    return _from_quaternion(np.concatenate(parts, axis=-1))


def _from_euler(axes: str, angles: Array) -> Array:
    matrices = np.eye(3)
    for index, axis in enumerate(axes):
        matrices = _from_vector(angles[..., [index]] * np.eye(3)["xyz".index(axis)]) @ matrices
    return matrices


# Any other order of a form's values, and each of Euler's 24 conventions, gives the rotation vector
# of one of these in other axes. The inverse dynamics are linear, so the axes do not matter.
FORMS = {
    "matrix": Form(9, lambda values: values.reshape(*values.shape[:-1], 3, 3)),
    "rows": Form(6, orientation),
    "quaternion": Form(4, _from_quaternion),
    "cosine and sine": Form(
        2, lambda pair: orientation(pair[..., [0, 1, 0, 1, 0, 0]] * [1, -1, 0, 1, 1, 0])
    ),
    "vector": Form(3, _from_vector, angular=True),
    **{
        axes: Form(len(axes), partial(_from_euler, axes), angular=True)
        for axes in ("xyz", "xzy", "zyz", "z")
    },
}
