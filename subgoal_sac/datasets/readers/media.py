"""Frames from pictures, GIFs and videos."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from subgoal_sac.core.arrays import Array
from subgoal_sac.datasets.sources import check_size

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")
VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".gif")
# A playlist under a video's name must not reach other files or the network.
CONTAINERS = {"format_whitelist": "mov,avi,matroska", "protocol_whitelist": "file"}
MATROSKA_SEGMENT = 0x18538067


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEOS


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def picture_mode(path: Path) -> str:
    """Pillow's name for the kind of its pixels, read from the header."""
    with Image.open(path) as image:
        return image.mode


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
        cut = "matroska" in container.format.name and not _matroska_is_whole(path)
        if cut or len(packets) < stream.frames or any(corrupt for _, corrupt in packets):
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


def _matroska_is_whole(path: Path) -> bool:
    """MKV and WebM state no number of frames, and FFmpeg takes a cut for the end.

    Each element states its size, though, unless it was written as a live stream.
    """
    length, end = path.stat().st_size, None
    with path.open("rb") as file:
        while file.tell() < (end or length):
            (kind, _), (marked, width) = _ebml_number(file), _ebml_number(file)
            if not kind or not marked:
                return False
            size = marked - 2 ** (7 * width)
            if size == 2 ** (7 * width) - 1:  # not stated: its children follow
                continue
            if kind == MATROSKA_SEGMENT:
                end = file.tell() + size
            else:
                file.seek(size, os.SEEK_CUR)
        return file.tell() <= length


def _ebml_number(file: BinaryIO) -> tuple[int, int]:
    """A number and its width in bytes, which its leading zeros tell. It is 0 if cut or invalid."""
    first = file.read(1)
    width = 9 - int.from_bytes(first).bit_length()
    whole = first + file.read(width - 1)
    return int.from_bytes(whole) if len(whole) == width <= 8 else 0, width


def _rgb(image: Image.Image) -> Array:
    check_size(image.height, image.width)
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16"):  # Pillow would clip these, not scale them
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGB"))
