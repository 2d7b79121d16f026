"""Whether a set was filmed from beside the live camera, and the homography that undoes it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import binary_dilation

from subgoal_sac.core.arrays import Array
from subgoal_sac.datasets.likeness import ALIKE, Firsts, correlation, same_view_any_way
from subgoal_sac.perception.homography import Homography, fit_homography, has_texture
from subgoal_sac.utils.images import FLIPS, flip

STEADY = 8  # of 255; a pixel with a smaller standard deviation shows one thing throughout
NEAR = 21  # pixels. On Meta-World, fitting this near the motion halved the error of parallax.
HALO = 6  # pixels round an outline over which `edges` spreads it
# In correlation. Fits to aligned sets gained at most 0.01, and one that is 1.7 px off gains 0.3.
LEAST_GAIN = 0.05


class Viewpoint(NamedTuple):
    homography: Homography | None = None  # the best that was found
    match: float = 0.0  # of the whole view with the live one, under that homography
    moved: bool = False  # whether to apply it


def find_viewpoint(videos: Sequence[Array], camera: str, views: Mapping[str, Firsts]) -> Viewpoint:
    """`videos` have the size of `views`, which has each camera. They may be flipped.

    The fit includes the robot at its start, since scenery alone may be all parallel lines. A robot
    that starts elsewhere would pass for a moved camera, so the scenery must agree better too.
    """
    live, shown = views[camera], Firsts(np.stack([video[0] for video in videos]))
    motion = _varies(np.concatenate([video[:: 1 + len(video) // 8] for video in videos]))
    mask = cv2.dilate(motion.view(np.uint8), np.ones((NEAR, NEAR))) & ~_varies(shown.frames)
    usual, ours = np.median(shown.frames, axis=0), np.median(live.frames, axis=0)
    fits = [(fit, turn) for turn in FLIPS if (fit := fit_homography(flip(ours, turn), usual, mask))]
    if not fits:
        return Viewpoint()
    fit, turn = max(fits, key=lambda pair: pair[0].match)
    warped = Firsts(np.stack([fit.warp(frame) for frame in shown.frames]))
    match = same_view_any_way(warped, live)
    unmoved = max(same_view_any_way(shown, view) for view in views.values())
    scenery = ~binary_dilation(
        motion | (fit.warp(motion.astype(np.float32)) > 0.5), iterations=HALO
    )
    if not has_texture(warped.edges, scenery):
        return Viewpoint(fit, match)
    before, after = (correlation(x.edges, flip(live.edges, turn), scenery) for x in (shown, warped))
    moved = match >= ALIKE and min(match - unmoved, after - before) >= LEAST_GAIN
    return Viewpoint(fit, match, moved)


def _varies(frames: Array) -> Array:
    return cv2.GaussianBlur(frames.std(axis=0, dtype=np.float32).max(axis=2), (0, 0), 1) > STEADY
