"""Whether videos show the live robot or another, by how they begin and by what moves in them."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.perception.appearance import changed
from subgoal_sac.perception.object_pixels import MOST

LEVELS = 11  # of each colour channel
NEAR = 0.7  # levels, by which a codec or a renderer may shift a colour
SAMPLES = 8  # frames of a video
SLACK = 2.0  # times its usual share, which a colour may take up in other poses
# A Panda's own videos had over 0.98, also other people's; a UR5e's 0.83, and a Sawyer's 0.71.
ALIKE = 0.88
OTHER_COLOUR = 40  # of 255
# A Sawyer's and a UR5e's videos had 0.8. A robot's own had under 0.4, even with late starts.
SAME_START = 0.5


def is_another_body(demos: Array, own: Sequence[Array]) -> bool:
    """`own` are the robot's random episodes. To mistake it for another wastes all that its videos
    show of it, so both signs must agree: a codec can spoil one, and late starts the other."""
    return start_difference(demos, own) > SAME_START and body_likeness(demos, own) < ALIKE


def start_difference(demos: Array, own: Sequence[Array]) -> float:
    """The share of the robot's pixels, as it starts, that look otherwise as the videos begin."""
    place = np.mean([changed(video[-1], video[0]) for video in own], axis=0) > MOST
    live, filmed = _usual_starts(demos, own)
    differs = changed((filmed * _exposure(live, filmed)).clip(max=255), live, OTHER_COLOUR)
    return float(differs[place].mean()) if place.any() else 1.0


def body_likeness(demos: Array, own: Sequence[Array]) -> float:
    """From 0 to 1, by the colours of what moves.

    Only each demo's first third is looked at, since later a large object may move too. Shadows or
    objects may add colours to either side, so it is enough that one side's are all in the other.
    """
    exposure = _exposure(*_usual_starts(demos, own))
    theirs = _moving_colours([demo[: len(demo) // 3 + 1] for demo in demos], exposure)
    ours = _moving_colours(own, np.ones(3))
    return max(np.minimum(ours, SLACK * theirs).sum(), np.minimum(theirs, SLACK * ours).sum())


def _usual_starts(demos: Array, own: Sequence[Array]) -> tuple[Array, Array]:
    return np.median([video[0] for video in own], axis=0), np.median(demos[:, 0], axis=0)


def _exposure(live: Array, filmed: Array) -> Array:
    return np.median((live + 1) / (filmed + 1), axis=(0, 1))


def _moving_colours(videos: Sequence[Array], exposure: Array) -> Array:
    """A histogram. The scenery that the robot lays bare as it leaves its start is left out."""
    samples = [keyframes(video, SAMPLES) for video in videos]
    usual = np.median(np.concatenate(samples), axis=0)
    pixels = [f[changed(f, each[0]) & changed(f, usual)] for each in samples for f in each]
    colours = (exposure * np.concatenate(pixels)).clip(max=255)
    counts = gaussian_filter(np.histogramdd(colours, LEVELS, [(0, 256)] * 3)[0], NEAR)
    return counts / max(counts.sum(), 1)
