"""Finds, without labels, whether the object that the demos move begins at several headings.

Its outlines in first frames are turned onto one template, which is the mean of all so turned.
"""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import goes_furthest, together
from subgoal_sac.core.regression import ridge
from subgoal_sac.perception.appearance import changed
from subgoal_sac.perception.heading import DIALS, NEEDLE, REACH, WHOLE, HeadingDetector, heading
from subgoal_sac.perception.heatmaps import Encode
from subgoal_sac.perception.keypoints import KeypointDetector, cell_centres, keypoint_track
from subgoal_sac.perception.object_pixels import empty_scene
from subgoal_sac.perception.outline_training import FRAMES, SHARP, fit_outline
from subgoal_sac.perception.outlines import ANGLES, ORDERS, Moments, Outline, Region

# Set by hand, and checked on a bar and on Square's nut.
SQUASHES = np.linspace(0.4, 1, 7)
DEMOS, EVERY = 7, 3  # that tell which object moves, and the frames that it takes of each
RIGID = 0.75  # of the first frames must show the whole object, in one shape
ROUND = 0.2  # With smaller harmonics than these, an object has no heading to speak of.
SYMMETRIC = 0.9  # of its likeness to itself
WIDE_GAP = 3.0  # how strongly a jump is preferred where no demo's heading lies
TURNED = np.radians(12)  # the least spread of the headings; perspective alone gives less


def with_heading(
    detector: KeypointDetector, firsts: Array, demos: Array, encode: Encode
) -> KeypointDetector | HeadingDetector:
    tracks = np.stack([keypoint_track(detector, encode(x[::EVERY])) for x in demos[:DEMOS]])
    distances = np.linalg.norm(tracks - tracks[:, :1], axis=3)
    ways = np.median(np.apply_along_axis(_last_seen, 1, distances), axis=0)
    if not (moved := goes_furthest(ways)).any():
        return detector
    maps = list(encode(firsts))
    places = np.stack([detector(*each)[0] for each in maps]) @ [1, 1j]
    anchors = together(np.stack([places.real, places.imag], -1))[ways.argmax()] & moved
    near = np.median(places[:, anchors].real, 1) + 1j * np.median(places[:, anchors].imag, 1)
    usual = empty_scene(firsts)
    masks = [_object_at(x, usual, at) for x, at in zip(firsts, near, strict=True)]
    examples = [fine for fine, _ in maps[:FRAMES]], masks[:FRAMES]
    outlines = fit_outline(*examples), fit_outline(*examples, newton_steps=0)
    pixels = cell_centres(*usual.shape[:2]) @ [1, 1j]
    radius = float(np.median([pixels[mask.ravel()].std() for mask in masks]))

    def starts(outline: Outline, squash: float) -> list[Moments]:
        regions = (Region(at, REACH * radius, squash) for at in near)
        return [outline.moments(fine, at) for (fine, _), at in zip(maps, regions, strict=True)]

    choices = product(range(len(outlines)), SQUASHES.tolist())
    fits = {(kind, squash): _template(starts(outlines[kind], squash)) for kind, squash in choices}
    kind, squash = min(fits, key=lambda each: fits[each][1])
    outline, shape = outlines[kind], fits[kind, squash][0]
    symmetry = _symmetry(shape)
    angles, likeness = np.array([heading(x, shape, symmetry) for x in starts(outline, squash)]).T
    if (likeness > WHOLE).mean() < RIGID or np.linalg.norm(shape) < ROUND:
        return detector
    turns = np.exp(1j * symmetry * angles[likeness > WHOLE])
    if np.angle(turns / turns.mean()).std() / symmetry < TURNED:
        return detector
    sizes = radius, squash, np.stack([shape.real, shape.imag]), symmetry
    return HeadingDetector(detector._asdict(), anchors, outline.weights, outline.bias, *sizes)


def wrapped_as_demos(detector: HeadingDetector, starts: Array, poses: Array) -> HeadingDetector:
    """Puts the heading at which an angle jumps where the demos' hand also turns the other way.

    Each demo has its first keypoints in `starts`, and its labels in `poses`, which may be rough.
    If it already jumps between the right two demos, the same detector is returned.
    """
    angles, period = (starts[:, -1, 0] - DIALS[1].real) / NEEDLE, 2 * np.pi / detector.symmetry
    known = np.isfinite(angles)
    angles, centres, means = angles[known], starts[known, -3], poses[known].mean(1)
    ordered = np.sort(angles)
    gaps = np.diff(ordered, append=ordered[:1] + period)

    def cost(jump: float, gap: float) -> float:
        inputs = np.c_[centres, (angles - jump) % period, np.ones(len(angles))]
        misses = np.square(means - inputs @ ridge(inputs, means, 1e-3)).mean(0) + 1e-4
        return max(len(angles) - 4, 0) / 2 * np.log(misses).sum() - WIDE_GAP * np.log(gap + 1e-6)

    jump, _ = min(
        zip(ordered + gaps / 2, gaps, strict=True), key=lambda x: cost(*x), default=(0, 0)
    )
    if not ordered.size or jump > ordered[-1]:
        return detector
    shape = [1, 1j] @ detector.harmonics * np.exp(1j * (jump + period / 2) * ORDERS)
    return detector._replace(harmonics=np.stack([shape.real, shape.imag]))


def _last_seen(values: Array) -> float:
    """On its way, a keypoint may have jumped onto the robot and back."""
    return float(np.median(np.r_[0, values[np.isfinite(values)]][-3:]))


def _object_at(frame: Array, scene: Array, place: complex) -> Array:
    """Its mask, out to half of its contrast. Any further, blur would round off its corners."""
    parts = cv2.connectedComponents(changed(frame, scene, SHARP).view(np.uint8))[1]
    gaps = np.abs(cell_centres(*parts.shape) @ [1, 1j] - place)
    patch = parts == parts.flat[np.where(parts.ravel(), gaps, np.inf).argmin()]
    contrast = cv2.absdiff(frame, scene).max(2)
    return patch & (contrast >= np.quantile(contrast[patch], 0.6) / 2)


def _template(starts: Sequence[Moments]) -> tuple[Array, float]:
    """The mean harmonics, and the share of them by which a start usually differs."""
    shape = sorted(starts, key=lambda each: each.area)[len(starts) // 2].harmonics
    for _ in range(3):
        angles = ANGLES[[each.likeness(shape).argmax() for each in starts]]
        upright = np.exp(-1j * angles[:, None] * ORDERS) * [each.harmonics for each in starts]
        shape = upright.mean(0)
    misses = np.linalg.norm(upright - shape, axis=1) / (np.linalg.norm(shape) + 1e-9)
    return shape, float(misses.mean())


def _symmetry(shape: Array) -> int:
    power = np.abs(shape) ** 2
    return max(
        n for n in ORDERS.tolist() if power[ORDERS % n == 0].sum() >= SYMMETRIC * power.sum()
    )
