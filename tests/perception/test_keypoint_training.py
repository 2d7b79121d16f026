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
