"""Compares first frames from two sources, whatever their lighting, shadows and compression.

Objects start in different places, so each measure first finds what varies between episodes. The
viewpoint is judged by all that stays put, and the task by all that does not.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.images import FLIPS, flip, resize
from subgoal_sac.perception.homography import SIZE, correlation, edges

PATCH_BLUR = 1.3
DARK = 80  # added to the brightness that colours are divided by, or dark ones would be all noise
MOVED = 0.06  # a place whose colour strays this far from its median shows an object
COST_PER_PIXEL = 0.01  # of finding a patch elsewhere, on the scale of colours
MAX_PLACES = 150
WORST_PLACES = 5  # about one small object
QUERIED = 8
ALIKE = 0.4  # the correlation under which two pictures show different scenes
OTHER_CAMERA_MARGIN = 0.02
SURE_SIDE = 0.1
SURE_COLOURS = 0.3
STRANGE_OBJECTS = 0.155
FEW_DEMOS_ALLOWANCE = 1.5  # in one or two demos, the objects may all be oddly placed
FAULTS = {
    "vertical": "upside down",
    "horizontal": "mirrored",
    "both": "upside down and mirrored (turned by 180 degrees)",
}


class Firsts:
    """The first frames of some episodes, from one camera."""

    def __init__(self, frames: Array) -> None:
        self.native_size = frames.shape[1]
        self.frames = resize(frames, SIZE, SIZE).astype(np.float32)
        self.each_edges = np.stack([edges(frame) for frame in self.frames])
        self.edges = self.each_edges.mean(axis=0)
        self.unrest = _blur(self.each_edges.var(axis=0), 1.5)
        soft = np.stack([_blur(frame, 1.5) for frame in self.frames])
        self.warmth = np.mean((soft[..., 0] - soft[..., 2]) / (soft.sum(axis=3) + 60), axis=0)

    @property
    def contrast(self) -> float:
        """The range of brightness, of 255, without the rarest levels."""
        return float(np.ptp(np.percentile(self.frames.mean(axis=3), (3, 97))))


def same_view(shown: Firsts, turn: str, live: Firsts) -> float:
    """From -1 to 1: how well the still edges agree, once `shown` is flipped by `turn`."""
    weights = 1 / (0.05 + flip(shown.unrest, turn) + live.unrest)
    return correlation(flip(shown.edges, turn), live.edges, weights)


def same_view_any_way(shown: Firsts, live: Firsts) -> float:
    return max(same_view(shown, turn, live) for turn in FLIPS)


def likeliest_camera(shown: Firsts, expected: str, views: Mapping[str, Firsts]) -> str | None:
    scores = {name: same_view_any_way(shown, view) for name, view in views.items()}
    scores[expected] += OTHER_CAMERA_MARGIN
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] >= ALIKE else None


def possible_turns(shown: Firsts, live: Firsts) -> list[str]:
    """The flips that no mirror image clearly beats, the simplest first."""
    margins = {turn: min(same_side(shown, turn, live, axis) for axis in FAULTS) for turn in FLIPS}
    return [turn for turn in FLIPS if margins[turn] > -SURE_SIDE] or list(FLIPS)


def same_side(shown: Firsts, turn: str, live: Firsts, axis: str) -> float:
    """From -1 to 1: whether `shown`, flipped by `turn`, is `live` or its mirror image in `axis`.

    Only the part of each picture that the mirror changes counts, so a nearly symmetric scene
    still gives a clear answer.
    """
    turned, unrest = flip(shown.edges, turn), flip(shown.unrest, turn) + live.unrest
    lopsided = [each - flip(each, axis) for each in (turned, live.edges)]
    return correlation(lopsided[0], lopsided[1], 1 / (0.02 + unrest + flip(unrest, axis)))


def strange_objects(shown: Firsts, live: Firsts, late: bool = False) -> float | None:
    """How far the objects of either are from anything in the other; None if nothing varies.

    Half of what the live frames score against each other is taken off, since objects that range
    widely are never matched closely. In videos that begin `late`, the robot would pass for an
    object, so only the live objects are sought.
    """
    exposure = np.median((live.frames.mean(axis=0) + 8) / (shown.frames.mean(axis=0) + 8), (0, 1))
    # Enlarged frames have wider jagged edges, which the blur must still hide.
    blur = PATCH_BLUR * max(1, SIZE / live.native_size) ** 0.5
    theirs, ours = _colours(shown.frames * exposure, blur), _colours(live.frames, blur)
    pairs = (
        (theirs, ours, ours[: len(theirs)][:QUERIED], ours[QUERIED:]),
        (ours, theirs, ours, ours[QUERIED:][: len(theirs)]),
    )
    scores = [
        _unmatched(sought, among) - _unmatched(fair_sought, fair_among) / 2
        for sought, among, fair_sought, fair_among in pairs[late:]
        if _moved(sought).any()
    ]
    return max(scores, default=None)


def _unmatched(sought: Array, among: Array) -> float:
    """How far the better frames' worst patches are from their nearest in `among`."""
    places = np.argwhere(_moved(sought).any(axis=0))
    if not len(places):
        return 0.0
    places = places[:: max(1, len(places) // MAX_PLACES)]
    everywhere = np.argwhere(np.ones((SIZE, SIZE)))
    known = np.concatenate(
        [
            _patches(np.median(among, axis=0), everywhere),
            *map(_patches, among, map(np.argwhere, _moved(among))),
        ]
    )
    lengths, worst = (known**2).sum(axis=1), []
    for frame in sought[:QUERIED]:
        patches = _patches(frame, places)
        squares = (lengths - 2 * patches @ known.T).min(axis=1) + (patches**2).sum(axis=1)
        worst.append(np.sqrt(np.sort(squares.clip(0))[-WORST_PLACES:]).mean())
    return float(np.percentile(worst, 20))  # the arm may hide an object in many starts


def _patches(colours: Array, places: Array) -> Array:
    """`[places, 17]`: the colours at five points round each place, and the place itself."""
    offsets = np.array([(0, 0), (-2, 0), (2, 0), (0, -2), (0, 2)])
    rows, columns = (places[:, None] + offsets).clip(0, SIZE - 1).transpose(2, 0, 1)
    points = colours[rows, columns]
    points[..., 2] -= 0.3 * points[..., 2].mean(axis=1, keepdims=True)  # shadows count for less
    flat = points.reshape(len(places), 3 * len(offsets)) / np.sqrt(len(offsets))
    return np.hstack([flat, COST_PER_PIXEL * places]).astype(np.float32)


def _colours(frames: Array, blur: float) -> Array:
    """Red against green, yellow against blue, and the logarithm of brightness."""
    red, green, blue = np.stack([_blur(frame, blur) for frame in frames]).transpose(3, 0, 1, 2)
    light = (red + green + blue) / 3 + DARK
    hues = (red - green) / light, ((red + green) / 2 - blue) / light
    return np.stack([*hues, 0.9 * np.log(light)], axis=3)


def _moved(colours: Array) -> Array:
    return np.linalg.norm(colours - np.median(colours, axis=0), axis=3) > MOVED


def _blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)
