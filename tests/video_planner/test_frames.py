"""The frame model, on a drawn scene with a hand, a block that it moves, and one that stays."""

import cv2
import numpy as np
import pytest
from devices import DEVICES

from subgoal_sac.config import PlannerConfig
from subgoal_sac.video_planner.drawing import Views
from subgoal_sac.video_planner.frame_training import fit_frames

pytestmark = pytest.mark.slow

SIZE, COLOURS = 48, [(230, 40, 40), (40, 200, 40), (40, 90, 250)]


def video(rng):
    """Places are in percent, and an agent step is five of those."""
    moved, still = rng.uniform([15, 45], [45, 85]), rng.uniform([65, 70], [88, 88])
    hands = np.linspace([50, 12], rng.uniform([15, 12], [85, 35]), 8)
    blocks = np.stack([np.linspace(moved, moved + rng.uniform(-12, 12, 2), 8), [still] * 8], axis=1)
    frames = np.full((8, SIZE, SIZE, 3), 60, np.uint8)
    for frame, places in zip(frames, np.concatenate([blocks, hands[:, None]], axis=1), strict=True):
        for place, colour in zip(places, COLOURS, strict=True):
            centre = (16 * (SIZE * place / 100 - 0.5)).astype(int).tolist()
            cv2.circle(frame, centre, 45, colour, -1, cv2.LINE_AA, shift=4)
    return Views(frames, hands / 5, blocks)


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_it_draws_the_hand_and_each_object_in_its_place_from_a_new_start(device):
    rng, config = np.random.default_rng(0), PlannerConfig(patch=2)
    videos, rates = [video(rng) for _ in range(30)], np.linspace(config.lr, 0, 250)
    model, references = fit_frames(videos, None, rates, config, rng, device)
    errors = []
    for new in (video(rng) for _ in range(8)):
        drawn = references.drawn(model.draw, new.take(slice(1)), new.poses[-1], new.keypoints[-1])
        misses = np.square(references.frames.astype(float) - new.frames[-1]).mean((1, 2, 3))
        errors.append([np.square(drawn.astype(float) - new.frames[-1]).mean(), misses.min()])
        for channel, place in enumerate([*new.keypoints[-1], 5 * new.poses[-1]]):
            found = np.argwhere(drawn[..., channel] > 150)[:, ::-1].mean(0) + 0.5
            np.testing.assert_allclose(100 * found / SIZE, place, atol=2)
    ours, best_real_frame = np.mean(errors, axis=0)
    assert ours < best_real_frame / 4
