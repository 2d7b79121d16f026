"""A red hand on drawn scenes, read in scenes that it has not seen."""

import numpy as np
import pytest

from subgoal_sac.perception.silhouettes import Silhouettes

RED, START = (200, 30, 30), (4, 4)


def video(end, crate=None, start=START):
    places = np.linspace(start, end, 10).round().astype(int)
    frames = np.full((len(places), 56, 56, 3), 120, np.uint8)
    for frame, (x, y) in zip(frames, places, strict=True):
        if crate:
            frame[44:, crate : crate + 14] = RED
        frame[y : y + 10, x : x + 10] = RED
    return frames, places.astype(float)


@pytest.fixture(scope="module")
def learned():
    episodes = [video((x, y)) for x in range(0, 41, 5) for y in range(0, 31, 5)]
    silhouettes = Silhouettes.of_what_moves([[frames for frames, _ in episodes]])
    for episode in episodes:
        silhouettes.add(*episode)
    return silhouettes


@pytest.mark.parametrize(
    "scene", [{"crate": 30}, {"start": (20, 20)}], ids=["a red crate", "another start"]
)
def test_the_hand_is_read_to_a_pixel_in_a_new_scene(learned, scene):
    demos = np.stack([video(end, **scene)[0] for end in [(30, 10), (12, 28)]])
    stored = Silhouettes(**learned.for_scene(demos).state())
    frames, places = video((33, 24), **scene)
    assert np.abs(stored.read(frames[5:], frames[0]) - places[5:]).max() < 1
