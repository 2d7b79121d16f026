"""A drawn scene, in which an arm fetches a block, and the faults of people's videos of it."""

from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
from common import SLIDER

from subgoal_sac.config import Config, DemosConfig
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.datasets.demos import Demos
from subgoal_sac.datasets.sources import Source, View

SIZE, HOME, BIN = 112, np.array([56, 25]), np.array([90, 85])


def scenery(seed=0):
    patches = np.random.default_rng(seed).integers(110, 200, (14, 14, 3), np.uint8)
    return cv2.GaussianBlur(patches.repeat(8, 0).repeat(8, 1), (0, 0), 1)


def episode(seed, background=None):
    block = np.random.default_rng(seed).uniform([20, 70], [45, 85])
    hands, frames = np.r_[np.linspace(HOME, block, 10), np.linspace(block, BIN, 11)[1:]], []
    for time, hand in enumerate(hands.astype(int)):
        frame = scenery() if background is None else background.copy()
        cv2.circle(frame, block.astype(int) if time < 10 else hand, 5, (20, 220, 20), -1)
        cv2.line(frame, (56, 0), hand - [0, 6], (200, 20, 20), 5)
        frames.append(frame)
    return np.stack(frames)


def moved(frames, matrix):
    warp = partial(cv2.warpAffine, M=matrix, dsize=(SIZE, SIZE), borderMode=cv2.BORDER_REFLECT)
    return np.stack([warp(frame) for frame in frames])


def live(background=None):
    return SimpleNamespace(
        settings=Config(episode_length=100).env_settings(SLIDER),
        spec=EnvSpec(np.zeros(1), np.ones(1), cameras=["render"]),
        first_views=lambda start, cameras: [episode(start, background)[0]],
    )


def opened(videos, simulator=None, **options):
    views = [View(partial(len, video), partial(iter, video)) for video in videos]
    # Sets that name their task skip the slow comparison of each episode's objects.
    sources = [Source(f"demo {i}", {"video": view}, task=SLIDER) for i, view in enumerate(views)]
    return Demos(sources, DemosConfig(**options), SIZE, simulator or live(), align=True)
