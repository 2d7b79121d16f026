"""Frames from pictures, GIFs and videos."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from subgoal_sac.datasets.sources import check_size
from subgoal_sac.records import Array

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")
VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".gif")
# A playlist under a video's name must not reach other files or the network.
CONTAINERS = {"format_whitelist": "mov,avi,matroska", "protocol_whitelist": "file"}


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEOS


def picture(file: Path | BinaryIO) -> Array:
    with Image.open(file) as image:
        return _rgb(image)


def count_frames(path: Path) -> int:
    """Without decoding them."""
    if _is_gif(path):
        with Image.open(path) as image:
            check_size(image.height, image.width)
            return int(getattr(image, "n_frames", 1))
    with _open(path) as container:
        stream = container.streams.video[0]
        packets = [(p.is_discard, p.is_corrupt) for p in container.demux(stream) if p.size]
        if len(packets) < stream.frames or any(corrupt for _, corrupt in packets):
            raise ValueError(f"it is cut short at frame {len(packets)}")
        return sum(not trimmed for trimmed, _ in packets)


def frames(path: Path, from_s: float = 0) -> Iterator[Array]:
    if _is_gif(path):
        with Image.open(path) as image:
            yield from map(_rgb, ImageSequence.Iterator(image))
        return
    with _open(path) as container:
        stream = container.streams.video[0]
        if from_s > 0:
            container.seek(int(from_s * av.time_base))
        for frame in container.decode(stream):
            if from_s <= 0 or frame.time >= from_s:
                yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def _is_gif(path: Path) -> bool:
    return path.suffix.lower() == ".gif"


def _open(path: Path) -> av.container.InputContainer:
    if not path.stat().st_size:
        raise ValueError("the file is empty")
    container = av.open(str(path.absolute()), options=CONTAINERS, metadata_errors="ignore")
    if not container.streams.video:
        raise ValueError("it holds no video")
    check_size(container.streams.video[0].height, container.streams.video[0].width)
    return container


def _rgb(image: Image.Image) -> Array:
    check_size(image.height, image.width)
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16"):  # Pillow would clip these, not scale them
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGB"))
