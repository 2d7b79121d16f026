"""Small demos whose frames tell their own number, and ways to save them."""

import io
from types import SimpleNamespace

import av
import numpy as np
from PIL import Image

from subgoal_sac.config import Config, DemosConfig
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.datasets.demos import Demos
from subgoal_sac.datasets.readers import find_episodes

SIZE = 32


def clip(length, first=0):
    """A red band at the top, over a grey that tells each frame's number."""
    frames = np.zeros((length, SIZE, SIZE, 3), np.uint8)
    frames += (10 * np.arange(first, first + length, dtype=np.uint8))[:, None, None, None]
    frames[:, :8] = 250, 0, 0
    return frames


def assert_shows(demos, *clips):
    assert [len(demo.frames) for demo in demos] == [len(frames) for frames in clips]
    for demo, frames in zip(demos, clips, strict=True):  # away from the edge, which codecs blur
        np.testing.assert_allclose(demo.frames[:, [2, 24]].astype(int), frames[:, [2, 24]], atol=5)


def write_video(path, frames, codec="libx264", container="mp4", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format=container, options=options) as file:
        stream = file.add_stream(codec, rate=10, options={"crf": "10", "g": "2"})
        stream.height, stream.width = frames.shape[1:3]
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        file.mux(stream.encode())


def write_picture(path, frame):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(frame).save(path)


def encoded(frame, kind="jpeg", **options):
    Image.fromarray(frame).save(content := io.BytesIO(), kind, quality=95, **options)
    return content.getvalue()


def live(task, text, bddl=""):
    """A simulator as far as the choice of episodes needs one."""
    spec = EnvSpec(-np.ones(7), np.ones(7), text, bddl=bddl)
    return SimpleNamespace(settings=Config().env_settings(task), spec=spec)


def opened(path, live=None, **options):
    return Demos(find_episodes(path)[1], DemosConfig(use_actions=True, **options), SIZE, live)


def starts(demos):
    """The number of each episode's first frame."""
    return [round(demo.frames[0, 24].mean() / 10) for demo in demos]
