"""On drawn scenes, whose own pixels stand for the encoder's fine map."""

import numpy as np
import pytest
from devices import DEVICES

from subgoal_sac.perception.keypoint_refit import refitted, smoothed_paths
from subgoal_sac.perception.keypoints import KeypointDetector, keypoint_track

SIDE, STEPS = 48, 16


def encode(frames):
    return [(frame.astype("f4") / 255, np.zeros((1, 1, 0), "f4")) for frame in frames]


def rolling(rng):
    """A red ball shows its yellow side as it rolls. A green thing lies nearby."""
    places = rng.integers(6, 20, 2) + np.arange(STEPS)[:, None] * [1, rng.integers(2)]
    frames, (left, top) = np.zeros((STEPS, SIDE, SIDE, 3), "u1"), rng.integers([2, 38], 44)
    frames[:, top, left, 1] = 255
    for time, (x, y) in enumerate(places):
        frames[time, y, x] = [255, 255 * (time > 3), 0]
    return frames, (places + 0.5) * 100 / SIDE


def red_detector():
    fine, heads = np.zeros((3, 32), "f4"), np.zeros((32, 1), "f4")
    fine[:, :3], heads[:3, 0] = np.eye(3), [14, -7, 0]
    none = np.zeros((0, 32), "f4")
    return KeypointDetector(fine, none, np.zeros(32), heads, np.array([-10.5]), np.ones(1, bool))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_a_keypoint_learns_how_its_object_looks_later_and_keeps_to_it(device):
    rng = np.random.default_rng(0)
    videos, (unseen, truth) = [rolling(rng)[0] for _ in range(12)], rolling(rng)
    before = keypoint_track(red_detector(), encode(unseen))[:, 0]
    assert np.isnan(before[4:]).all()
    learned = refitted(red_detector(), videos[:6], videos[6:], encode, rng, device)
    after = keypoint_track(learned, encode(unseen))[:, 0]
    np.testing.assert_allclose(after[1:-1], truth[1:-1], atol=1)


def test_hindsight_bridges_a_gap_and_passes_over_a_false_sighting():
    likelihoods = np.full((9, 56, 56, 1), 2e-3, "f4")
    for time in 0, 1, 2, 6, 7, 8:
        likelihoods[time, 20, 10 + time] = 1
    likelihoods[0][likelihoods[0] < 1], likelihoods[4, 50, 50] = 0, 1
    posterior = smoothed_paths(likelihoods)[4, ..., 0]
    assert np.tensordot(np.indices((56, 56)), posterior) == pytest.approx([20, 14], abs=0.5)
