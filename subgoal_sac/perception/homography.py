"""Registers one view of a scene on another, for a camera that has been moved a little."""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.utils.images import resize

SIZE = 112  # Views are compared at this size, whatever theirs is.
FLAT = 2.0  # of 255; weaker edges are noise
MAX_SHIFT = 0.25  # of a side; past it, too little of the scene is in both views
ZOOMS = np.geomspace(0.75, 1 / 0.75, 7)  # ECC converged from half such a step on Meta-World
COARSE = 2.0  # pixels of blur, under which the first guess and the affine map are found
LEAST_PIXELS = 100  # on edges, to fix eight parameters
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)


class Homography(NamedTuple):
    matrix: Array  # [3, 3] from a pixel of the reference to the moved view's, in frames of SIZE
    match: float  # from -1 to 1: the correlation of the edges that it was fitted on

    @property
    def offset(self) -> float:
        """The mean distance by which it moves a pixel, as a share of the frame's side."""
        grid = np.indices((SIZE, SIZE), float).reshape(2, -1).T
        moved = cv2.perspectiveTransform(grid[None], self.matrix)[0]
        return float(np.linalg.norm(moved - grid, axis=1).mean() / SIZE)

    def warp(self, frame: Array) -> Array:
        """A square frame of the moved view, as the reference has it. Its edge fills any gap."""
        size, flags = len(frame), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        matrix = _zoom(size / SIZE) @ self.matrix @ _zoom(SIZE / size)
        return cv2.warpPerspective(frame, matrix, (size, size), None, flags, cv2.BORDER_REPLICATE)


def fit_homography(reference: Array, moved: Array, mask: Array) -> Homography | None:
    """Fits on the pixels of `moved` that `mask` marks as scenery. None if no fit converges.

    Both are square RGB pictures of one size, and may differ in lighting. A camera that has
    travelled also has parallax, so the fit is best where the mask is.
    """
    pictures = resize(np.array([reference, moved], np.float32), SIZE, SIZE)
    fine, coarse = ([edges(x, blur) for x in pictures] for blur in (1, COARSE))
    mask = cv2.resize(mask.astype(np.uint8), (SIZE, SIZE), interpolation=cv2.INTER_NEAREST)
    if not has_texture(fine[1], mask):
        return None
    fits = []
    for guess in np.eye(3), _search(coarse[0], coarse[1] * mask):
        with suppress(cv2.error):  # This is how ECC says that it diverged.
            affine = _refine(coarse, mask, guess[:2], cv2.MOTION_AFFINE)[1]
            match, matrix = _refine(fine, mask, np.r_[affine, [[0, 0, 1]]], cv2.MOTION_HOMOGRAPHY)
            fits.append(Homography(matrix.astype(float), match))
    near = (fit for fit in fits if fit.offset <= MAX_SHIFT)
    return max(near, key=lambda fit: fit.match, default=None)


def edges(frame: Array, blur: float = 1.0) -> Array:
    """Scaled by the contrast round them, so that a faint texture counts like a hard outline."""
    grey = frame.mean(axis=2)
    band = cv2.GaussianBlur(grey, (0, 0), blur) - cv2.GaussianBlur(grey, (0, 0), 3 * blur)
    return band / np.sqrt(cv2.GaussianBlur(band**2, (0, 0), 4 * blur) + FLAT**2)


def has_texture(outlines: Array, mask: Array) -> bool:
    """Whether enough of a frame's `edges` lie under the mask to tell where the camera is."""
    return bool(np.count_nonzero(mask * (np.abs(outlines) > 0.5)) >= LEAST_PIXELS)


def _search(reference: Array, moved: Array) -> Array:
    """The best zoom and shift on a grid, since ECC finds only what is a few pixels away."""
    margin, found = round(MAX_SHIFT * SIZE), []
    padded = np.pad(moved, margin)
    for zoom in ZOOMS:
        scaling = _zoom(zoom)
        scaling[:2, 2] += (1 - zoom) * SIZE / 2
        zoomed = cv2.warpAffine(reference, scaling[:2], (SIZE, SIZE))
        scores = cv2.matchTemplate(padded, zoomed, cv2.TM_CCORR_NORMED)
        _, score, _, place = cv2.minMaxLoc(scores)
        scaling[:2, 2] += np.subtract(place, margin)
        found.append((score, scaling))
    return max(found, key=lambda pair: pair[0])[1]


def _refine(pair: list[Array], mask: Array, guess: Array, motion: int) -> tuple[float, Array]:
    return cv2.findTransformECC(pair[0], pair[1], guess.astype(np.float32), motion, STOP, mask, 1)


def _zoom(factor: float) -> Array:
    """About the picture's corner, which lies half a pixel from the first pixel's centre."""
    shift = (factor - 1) / 2
    return np.array([[factor, 0, shift], [0, factor, shift], [0, 0, 1]])
