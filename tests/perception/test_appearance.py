"""Giving videos the live camera's look, against a known answer."""

import numpy as np
from my_simulator import Reach

from subgoal_sac.perception.appearance import appearance_offset
from subgoal_sac.perception.appearance_filter import fit_appearance


def pictures(fingers, targets):
    env, frames = Reach(), []
    for env.finger, env.target in zip(fingers, targets, strict=True):
        frames.append(env.render())
    return np.stack(frames)


def starts(count, rng):
    targets = rng.uniform([0.2, 0.75], [0.8, 0.85], (count, 2))
    return pictures([np.array([0.5, 0.3])] * count, targets), targets


def test_a_change_of_lighting_is_told_from_the_luck_of_the_starts():
    rng = np.random.default_rng(0)
    (live, _), (filmed, _) = starts(60, rng), starts(3, rng)
    shade = np.linspace(-20, 10, 64)[:, None, None]
    found = appearance_offset(filmed + shade, live)
    plain = (filmed + shade).mean(0) - live.mean(0)
    assert np.square(found - shade).mean() < np.square(plain - shade).mean() / 3


def test_videos_get_the_live_look_wherever_the_robot_goes():
    def filmed(frames):
        return (255 * (0.8 * frames / 255) ** 0.7 * [1, 0.9, 0.7]).astype(np.uint8)

    rng = np.random.default_rng(0)
    (live, _), (firsts, targets) = starts(60, rng), starts(8, rng)
    appearance = fit_appearance(filmed(firsts), offset := appearance_offset(filmed(firsts), live))
    later = pictures([np.array([0.2, 0.5])] * 8, targets)
    moved = (later != firsts).any(-1)
    ours, by_pixel = appearance.as_live(filmed(later)), filmed(later) - offset
    errors = [np.abs(x - later.astype(int))[moved].mean() for x in (ours, by_pixel)]
    assert errors[0] < 4 < errors[1] / 3


def test_a_colour_that_no_first_frame_shows_is_not_stained():
    rng = np.random.default_rng(0)
    (live, _), (firsts, _) = starts(60, rng), starts(8, rng)
    noisy = (firsts + rng.normal(0, 2, firsts.shape)).clip(0, 255).astype(np.uint8)
    colours = rng.integers(30, 225, (20, 1, 1, 3), np.uint8) * np.ones_like(firsts[0])
    found = fit_appearance(noisy, appearance_offset(noisy, live)).as_live(colours)
    assert np.abs(found - colours.astype(int)).mean((1, 2)).max() < 4
