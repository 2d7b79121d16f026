"""From an env and a folder of videos to an exported policy: python from_videos_to_export.py DIR"""

import json
import subprocess
import sys
from pathlib import Path

import av
import gymnasium
from arm import Arm

from subgoal_sac.api import train


def film(folder: Path, count: int = 20) -> None:
    """Writes the videos that you would bring."""
    folder.mkdir(parents=True, exist_ok=True)
    with Arm() as env:
        for seed in range(count):
            env.reset(seed=seed)
            frames = [env.render()]
            for action in env.teleoperate():
                solved = env.step(action)[2]
                frames.append(env.render())
                if solved:
                    break
            with av.open(folder / f"demo_{seed}.mp4", "w") as video:
                stream = video.add_stream("libx264", rate=20)
                stream.height, stream.width = frames[0].shape[:2]
                for frame in frames:
                    video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
                video.mux(stream.encode())


if __name__ == "__main__":
    folder, changes = Path(sys.argv[1]), json.loads(sys.argv[2]) if sys.argv[2:] else {}
    if not (folder / "videos").exists():
        film(folder / "videos")
    config = {"env.proprio": "joints", "stop_when_solved": 0.95, "save_dir": str(folder)} | changes
    run = train(lambda: gymnasium.make("arm:Arm-v0"), demos=folder / "videos", config=config)
    print(f"{run.success_rate:.0%} success")
    export = ["export", f"--run={run.folder}", f"--out={folder / 'exported'}"]
    subprocess.run([sys.executable, "-m", "subgoal_sac", *export], check=True)
