"""The peak memory of the real `inspect` command on one long 1080p video.

python benchmarks/demo_memory.py [FRAMES]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import cast

import av
import numpy as np

LOOP = 100  # frames that are encoded; the video repeats them


def write_video(path: Path, count: int) -> None:
    with av.open(str(path), "w") as video:
        stream = cast(av.VideoStream, video.add_stream("libx264", 30, {"preset": "ultrafast"}))
        stream.width, stream.height = 1920, 1080
        packets = []
        for index in range(LOOP):
            frame = np.full((1080, 1920, 3), 128, np.uint8)
            frame[400:600, 500 + 7 * index : 700 + 7 * index] = 200, 40, 40
            packets += stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24"))
        packets += stream.encode()
        for index in range(count):
            original = packets[index % LOOP]
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base = stream, original.time_base
            packet.pts, packet.dts, packet.is_keyframe = index, index, original.is_keyframe
            packet.duration = 1
            video.mux(packet)


def main(count: int = 3000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_video(Path(folder, "long.mp4"), count)
        command = [sys.executable, "-m", "subgoal_sac", "inspect", "long.mp4", "--json"]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
    print(
        f"{count} frames: {usage.ru_maxrss * 1024 / 1e9:.2f} GB at the peak, exit status {status}"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
