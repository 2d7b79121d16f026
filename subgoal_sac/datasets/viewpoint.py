"""Whether a set was filmed from beside the live camera, and the homography that undoes it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.images import FLIPS, flip
from subgoal_sac.datasets.likeness import ALIKE, Firsts, same_view_any_way
from subgoal_sac.perception.camera import HALO, LEAST_GAIN, NEAR
from subgoal_sac.perception.homography import (
    Homography,
    correlation,
    dilated,
    fit_homography,
    has_texture,
    varies,
)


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
    motion = varies(np.concatenate([video[:: 1 + len(video) // 8] for video in videos]))
    mask = dilated(motion, NEAR) & ~varies(shown.frames)
    usual, ours = np.median(shown.frames, axis=0), np.median(live.frames, axis=0)
    fits = [(fit, turn) for turn in FLIPS if (fit := fit_homography(flip(ours, turn), usual, mask))]
    if not fits:
        return Viewpoint()
    fit, turn = max(fits, key=lambda pair: pair[0].match)
    warped = Firsts(np.stack([fit.warp(frame) for frame in shown.frames]))
    match = same_view_any_way(warped, live)
    unmoved = max(same_view_any_way(shown, view) for view in views.values())
    scenery = ~dilated(motion | (fit.warp(motion.astype(np.float32)) > 0.5), HALO)
    if not has_texture(warped.edges, scenery):
        return Viewpoint(fit, match)
    before, after = (correlation(x.edges, flip(live.edges, turn), scenery) for x in (shown, warped))
    moved = match >= ALIKE and min(match - unmoved, after - before) >= LEAST_GAIN
    return Viewpoint(fit, match, moved)
