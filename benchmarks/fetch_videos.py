"""Films a scripted expert on FetchPickAndPlace, through the env's own renderer.

python benchmarks/fetch_videos.py DIR; it needs `pip install gymnasium-robotics`.
"""

import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.utils.video import write_video

TASK = "gymnasium_robotics:FetchPickAndPlace-v4"
VIDEOS = 20
GAIN = 10
CLOSING_STEPS = 4
ARRIVED = 0.01  # metres


def demo(env: gymnasium.Env[Any, Any], seed: int) -> Array | None:
    seen, _ = env.reset(seed=seed)
    frames, stage, closing = [env.render()], 0, 0
    while True:
        hand, block = seen["observation"][:3], seen["achieved_goal"]
        gap = [
            block + np.array([0, 0, 0.05]) - hand,
            block - hand,
            0 * hand,
            seen["desired_goal"] - block,
        ][stage]
        seen, _, _, timed_out, info = env.step(
            np.r_[GAIN * gap, 1 if stage < 2 else -1].clip(-1, 1)
        )
        frames.append(env.render())
        closing += stage == 2
        stage += closing >= CLOSING_STEPS if stage == 2 else int(np.linalg.norm(gap) < ARRIVED)
        if stage == 4 or timed_out:
            return np.array(frames) if info["is_success"] else None


if __name__ == "__main__":
    with gymnasium.make(TASK, render_mode="rgb_array") as fetch:
        demos = (frames for seed in range(1000) if (frames := demo(fetch, seed)) is not None)
        for index, frames in zip(range(VIDEOS), demos, strict=False):
            write_video(Path(sys.argv[1], f"demo_{index}.mp4"), frames, rate=25, zoom=1)
