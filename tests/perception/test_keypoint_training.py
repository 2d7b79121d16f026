"""Keypoints on drawn scenes, whose own pixels stand for the encoder's fine map."""

import numpy as np
import pytest
from devices import DEVICES

from subgoal_sac.config import KeypointsConfig
from subgoal_sac.perception.scene import fit_detector

SIDE = 48
TEXTURE = np.random.default_rng(0).integers(120, 256, (14, 14, 3)) * [1, 0.3, 1]


def scene(crate, marker, hand):
    frame = np.full((SIDE, SIDE, 3), 90, np.uint8)
    for (x, y), size, colour in (crate, 14, TEXTURE), (marker, 2, [90, 125, 90]), (hand, 4, 0):
        frame[y : y + size, x : x + size] = colour
    return frame


def encode(frames):
    return [(frame.astype("f4") / 255, np.zeros((1, 1, 0), "f4")) for frame in frames]


@pytest.mark.slow
@pytest.mark.parametrize("fall", [0, 4], ids=["it rests", "it begins in the air"])
@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_a_small_object_beside_a_large_one_gets_a_keypoint(fall, device):
    rng = np.random.default_rng(0)
    crates, markers = rng.integers([18, 14], 32, (30, 2)), rng.integers([2, 14], [12, 38], (30, 2))

    def video(start):
        hands = np.linspace([22, 2], rng.integers(0, [44, 8]), 8).astype(int)
        drops = [[0, fall * (time > 0)] for time in range(8)]
        return [scene(crates[start], markers[start] + drops[t], hands[t]) for t in range(8)]

    videos = np.array([video(start) for start in range(30)])
    config = KeypointsConfig(count=4, updates=200)
    firsts, demos, random = videos[:, 0], videos[:10], list(videos[10:20])
    detector = fit_detector(firsts, demos, random, encode, config, rng, device=device)
    found = np.stack([detector(*maps)[0] for maps in encode(firsts)]) * SIDE / 100
    assert np.linalg.norm(found - markers[:, None] - 1, axis=2).mean(0).min() < 1


def fitted(videos, count=2):
    config, rng = KeypointsConfig(count=count), np.random.default_rng(0)
    return fit_detector(videos[:, 0], videos[:10], list(videos[10:20, :4]), encode, config, rng)


def dots(*places_and_colours):
    frame = np.full((SIDE, SIDE, 3), 90, np.uint8)
    for (x, y), colour in places_and_colours:
        frame[y : y + 3, x : x + 3] = colour
    return frame


@pytest.mark.slow
def test_a_keypoint_whose_object_begins_hidden_does_not_settle_for_another():
    rng, hidden = np.random.default_rng(0), np.arange(40) % 5 == 0
    cubes, goals = rng.integers([4, 12], [18, 42], (40, 2)), rng.integers([28, 12], 42, (40, 2))
    colours = np.where(hidden[:, None], 90, [200, 90, 90])

    def frame(start, time):
        hand = [4 + 3 * time, 2], 0
        return dots((cubes[start], colours[start]), (goals[start], [170, 170, 90]), hand)

    videos = np.array([[frame(start, time) for time in range(8)] for start in range(40)])
    detector = fitted(videos, count=4)
    places, confidence = map(
        np.stack, zip(*(detector(*x) for x in encode(videos[:, 0])), strict=True)
    )
    on_cube = np.median(places[..., 0], axis=0) < 50
    assert on_cube.any() and not on_cube.all()
    assert ((confidence[:, on_cube] < 0.5) == hidden[:, None]).all()
    assert (confidence[:, ~on_cube] > 0.5).all()


@pytest.mark.slow
def test_an_object_that_always_starts_in_one_place_gets_a_keypoint_that_follows_it():
    def frame(time):
        return dots(([10 + 20 * (time == 7), 30], [220, 60, 60]), ([4 + 3 * time, 2], 0))

    detector = fitted(np.array([[frame(time) for time in range(8)]] * 20))
    for maps, across in zip(encode([frame(0), frame(7)]), (11.5, 31.5), strict=True):
        places, confidence = detector(*maps)
        assert (confidence > 0.5).all()
        np.testing.assert_allclose(places * SIDE / 100, [[across, 31.5]] * 2, atol=1.2)


@pytest.mark.slow
def test_a_keypoint_that_no_demo_shows_is_turned_off():
    rng = np.random.default_rng(0)
    cubes, lamps = rng.integers([4, 12], [18, 42], (40, 2)), rng.integers([28, 12], 42, (40, 2))

    def frame(start, time):
        lamp = lamps[start], [90, 200, 90] if start >= 10 else 90  # The first ten are the demos.
        return dots((cubes[start], [200, 90, 90]), lamp, ([4 + 3 * time, 2], 0))

    videos = np.array([[frame(start, time) for time in range(12)] for start in range(40)])
    detector = fitted(videos, count=4)
    places, _ = detector(*encode(videos[-1, :1])[0])
    assert detector.on_objects.any() and not detector.on_objects.all()
    assert (places[detector.on_objects, 0] < 50).all()
