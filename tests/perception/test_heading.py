"""A block on a table, seen at a slant. The picture itself stands for the fine map."""

import cv2
import numpy as np
import pytest

from subgoal_sac.core.plans import is_visible
from subgoal_sac.perception.heading import DIALS, NEEDLE, HeadingDetector
from subgoal_sac.perception.heading_training import with_heading, wrapped_as_demos
from subgoal_sac.perception.keypoints import KeypointDetector

SIZE, SLANT = 56, 0.7
BAR = np.array([[-12, -4], [12, -4], [12, 4], [-12, 4]]) @ [1, 1j]
WEDGE = np.array([[-9, -8], [15, 0], [-9, 8]]) @ [1, 1j]
DISC = 8 * np.exp(2j * np.pi * np.arange(24) / 24)


def picture(place, heading, shape):
    """Lengths are in percent of its height. A red spot on the block gives it a keypoint."""
    frame, turned = np.full((4 * SIZE, 4 * SIZE, 3), 240, np.uint8), shape * np.exp(1j * heading)
    corners = (place + turned.real + SLANT * 1j * turned.imag) * SIZE / 25
    cv2.fillPoly(frame, [np.c_[corners.real, corners.imag].round().astype(int)], (110, 110, 110))
    cv2.circle(frame, (round(place.real * SIZE / 25), round(place.imag * SIZE / 25)), 4, 160, -1)
    return cv2.resize(frame, (SIZE, SIZE), interpolation=cv2.INTER_AREA)


def encode(frames):
    return ((frame / np.float32(32), None) for frame in frames)


def fitted(shape, turning, spread=25):
    rng = np.random.default_rng(0)
    places = rng.uniform(50 - spread, 50 + spread, (40, 2)) @ [1, 1j]
    starts = zip(places, rng.uniform(-1, 1, 40), strict=True)
    ways = [(place + np.arange(9), turning * turn) for place, turn in starts]
    videos = np.array([[picture(at, turn, shape) for at in way] for way, turn in ways])
    weights = np.array([[4], [-4], [0]], np.float32), np.zeros((0, 1)), np.zeros(1)
    spot = KeypointDetector(*weights, np.ones((1, 1)), np.array([-6.0]), np.ones(1, bool))
    return with_heading(spot, videos[:, 0], videos[:5], encode)


def read(detector, headings, shape):
    frames = [picture(40 + 55j, heading, shape) for heading in headings]
    return np.array([detector(*maps)[0] for maps in encode(frames)])


def angles(keypoints):
    return (keypoints[:, -1, 0] - DIALS[1].real) / NEEDLE


@pytest.mark.parametrize(("shape", "symmetry"), [(BAR, 2), (WEDGE, 1)])
@pytest.mark.parametrize("spread", [25, 2], ids=["anywhere", "so near that its starts overlap"])
def test_the_heading_is_read_in_the_tables_plane_up_to_the_blocks_symmetry(shape, symmetry, spread):
    detector, headings = fitted(shape, np.pi, spread), np.arange(0, 6, 0.4)
    assert detector.symmetry == symmetry
    misses = np.exp(1j * symmetry * (angles(read(detector, headings, shape)) - headings))
    assert np.abs(np.angle(misses / misses.mean())).max() / symmetry < np.radians(6)


@pytest.mark.parametrize(("shape", "turning"), [(DISC, np.pi), (BAR, 0.1)])
def test_a_round_block_and_one_that_hardly_turns_get_no_heading(shape, turning):
    assert not isinstance(fitted(shape, turning), HeadingDetector)


def test_a_half_hidden_block_shows_no_heading():
    frame = picture(40 + 55j, 0, BAR)
    frame[:, 24:] = 240
    _, confidence = fitted(BAR, np.pi)(*next(encode([frame])))
    assert is_visible(confidence).tolist() == [True, False, False, False]


@pytest.mark.parametrize("middle", [0.0, 0.8, 1.6, 2.4])
def test_the_angle_jumps_only_where_the_demos_hand_turns_the_other_way(middle):
    detector, headings = fitted(BAR, np.pi), middle + np.linspace(-1.45, 1.45, 12)
    wrapped = wrapped_as_demos(detector, read(detector, headings, BAR), headings[:, None, None])
    assert np.ptp(angles(read(wrapped, headings, BAR)) - headings) < 0.2
