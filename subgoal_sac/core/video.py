"""Frames as an MP4 that browsers play."""

from pathlib import Path
from typing import BinaryIO

import av

from subgoal_sac.core import storage
from subgoal_sac.core.arrays import Array

FRAMES_PER_SECOND = 12


def write_video(path: Path, frames: Array, rate: int = FRAMES_PER_SECOND, zoom: int = 2) -> None:
    with storage.replacing(path) as file:
        encode_video(file, frames, rate, zoom)


def encode_video(
    file: BinaryIO, frames: Array, rate: int = FRAMES_PER_SECOND, zoom: int = 2
) -> None:
    """Enlarged, since H.264 needs even sides, and blurs colour."""
    frames = frames.repeat(zoom, axis=1).repeat(zoom, axis=2)
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=rate)
        stream.height, stream.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
