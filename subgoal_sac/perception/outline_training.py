"""Learns outlines without labels, in scenes that are seen from above: a small hand, and one
object that may face any way."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.regression import ridge, robust_ridge
from subgoal_sac.perception.appearance import changed
from subgoal_sac.perception.heatmaps import Encode
from subgoal_sac.perception.outlines import ANGLES, ORDERS, Outline, OutlineDetector

# Set by hand, and checked on Push-T and on a toy task.
FRAMES = 40  # that an outline is fitted on
SHARP = 50  # of 255. A lower level would widen an object by its blur.
NEWTON_STEPS, PENALTY, STEEPNESS = 8, 1e-2, 3.0
FAINT = 0.15  # the share of a cell under which it counts as empty
EXACT = 0.04  # of each reading's spread in warm-up: the median error of a hand that can be read
RIGID = 0.25  # the usual relative change of an object's harmonics between starts, at most
SYMMETRIC = 0.95  # of its likeness to itself, if it is turned by over 45 degrees
ANY_WAY = 0.7  # the mean of the headings at the starts is shorter than this


class HandReader(NamedTuple):
    """For a pose that is all told by where the hand is in the picture."""

    outline: Outline
    weights: Array  # [3, pose] from that place

    @property
    def picture(self) -> Array:
        """`[3, 2]`: the same map the other way."""
        return np.linalg.inv(np.c_[self.weights, [0, 0, 1]])[:, :2]

    def read(self, frames: Array, encode: Encode) -> Array:
        return _places(self.outline, frames, encode) @ self.weights


def fit_outlines(
    videos: Sequence[Array], poses: Sequence[Array], firsts: Array, encode: Encode, count: int
) -> tuple[HandReader, OutlineDetector] | None:
    """From random episodes and first frames. None, if the scene is of another kind."""
    if not (count > 1 and (hand := fit_hand_reader(videos, poses, encode))):
        return None
    detector = _fit_object(firsts, hand.outline, encode, count)
    return detector and (hand, detector)


def fit_hand_reader(
    videos: Sequence[Array], poses: Sequence[Array], encode: Encode
) -> HandReader | None:
    """A hand is what differs from the frames both before and after."""
    if not any(len(pose) > 2 and pose.shape[1] == 2 for pose in poses):
        return None
    usual = np.median([video[0] for video in videos], axis=0)
    frames, targets = (np.concatenate([x[1:-1] for x in each]) for each in (videos, poses))
    masks = np.stack(
        [
            changed(frame, before) & changed(frame, after) & changed(frame, usual)
            for video in videos
            for before, frame, after in zip(video, video[1:], video[2:], strict=False)
        ]
    )
    # With the usual area, a mask holds the whole hand and nothing that it has pushed.
    areas = masks.sum((1, 2))
    usual_area = np.median(areas[areas > 0]) if areas.any() else 0
    picks = np.argsort(np.abs(areas - usual_area), kind="stable")[:FRAMES]
    outline = fit_outline([fine for fine, _ in encode(frames[picks])], masks[picks])
    places = _places(outline, frames, encode)
    weights = robust_ridge(places, targets, 1e-6, EXACT / 4)
    exact = np.median(np.abs(places @ weights - targets), axis=0) < EXACT * targets.std(0)
    return HandReader(outline, weights) if exact.all() else None


def _fit_object(firsts: Array, hand: Outline, encode: Encode, count: int) -> OutlineDetector | None:
    """The object is what differs between first frames, and is not the hand."""
    usual, maps = np.median(firsts, axis=0), [fine for fine, _ in encode(firsts)]
    masks = []
    for frame, fine in islice(zip(firsts, maps, strict=True), FRAMES):
        robot = cv2.resize(cv2.dilate(hand.mask(fine), np.ones((3, 3))), frame.shape[1::-1]) > 0
        masks.append(changed(frame, usual, SHARP) & ~robot)
    outline = fit_outline(maps[:FRAMES], masks)
    starts = [outline.moments(fine) for fine in maps]
    typical = sorted(starts, key=lambda each: each.area)[len(starts) // 2]
    headings = ANGLES[[each.likeness(typical.harmonics).argmax() for each in starts]]
    upright = np.exp(-1j * headings[:, None] * ORDERS) * [each.harmonics for each in starts]
    shape = upright.mean(0)
    # An object that is symmetric, or that is several, would have no one heading.
    own = typical._replace(harmonics=shape).likeness(shape)
    rigid = np.median(np.linalg.norm(upright - shape, axis=1)) < RIGID * np.linalg.norm(shape)
    distinct = own[np.cos(ANGLES) < np.cos(np.pi / 4)].max() < SYMMETRIC * own[0]
    if not (rigid and distinct and abs(np.exp(1j * headings).mean()) < ANY_WAY):
        return None
    harmonics, on_objects = np.stack([shape.real, shape.imag]), np.ones(count, bool)
    sizes = typical.area, typical.radius
    return OutlineDetector(outline.weights, outline.bias, *sizes, harmonics, on_objects)


def _places(outline: Outline, frames: Array, encode: Encode) -> Array:
    centres = np.array([outline.moments(fine).centre for fine, _ in encode(frames)])
    return np.c_[centres.real, centres.imag, np.ones(len(centres))]


def fit_outline(
    maps: Sequence[Array], masks: Sequence[Array] | Array, newton_steps: int = NEWTON_STEPS
) -> Outline:
    """It begins as a least-squares fit, which keeps a cell at an edge partly covered. Each step
    toward a logistic fit makes it steeper, and better at telling the body from like things."""
    size = maps[0].shape[1::-1]
    shares = [cv2.resize(mask.astype("f4"), size, interpolation=cv2.INTER_AREA) for mask in masks]
    cells, targets = np.concatenate(maps).reshape(-1, maps[0].shape[2]), np.ravel(shares)[:, None]
    inputs = np.c_[cells, np.ones(len(cells))]
    weights = ridge(inputs, STEEPNESS * (targets - FAINT), PENALTY)
    for _ in range(newton_steps):
        chances = expit(logits := inputs @ weights)
        trust = (chances * (1 - chances)).clip(1e-4)
        weights = ridge(inputs, logits + (targets - chances) / trust, PENALTY, trust)
    return Outline(weights[:-1, 0].astype(np.float32), float(weights[-1, 0]))
