"""A simulator: any Gymnasium env. A blue finger must reach a red target, which may be anywhere.

python my_simulator.py DIR writes demo videos.
"""

import sys
from pathlib import Path
from typing import Any

import av
import cv2
import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

SIZE, SPEED, NEAR = 64, 0.025, 0.06
Observation = dict[str, NDArray[np.float32]]


class Reach(gymnasium.Env[Observation, NDArray[np.float32]]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, render_mode: str = "rgb_array") -> None:
        self.render_mode = render_mode
        self.action_space = spaces.Box(-1, 1, (2,))
        self.observation_space: Any = spaces.Dict(finger=spaces.Box(0, 1, (2,)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Any]:
        super().reset(seed=seed)
        self.finger = np.array([0.5, 0.5])
        self.target = self.np_random.uniform([0.2, 0.75], [0.8, 0.85])
        return self._observe(), {}

    def step(self, action: NDArray[np.float32]) -> tuple[Observation, float, bool, bool, Any]:
        self.finger = (self.finger + SPEED * action).clip(0.05, 0.95)
        solved = bool(np.linalg.norm(self.finger - self.target) < NEAR)
        return self._observe(), 0.0, solved, False, {"is_success": solved}

    def render(self) -> Any:
        frame = np.full((SIZE, SIZE, 3), 230, np.uint8)
        for place, colour in (self.target, (220, 40, 40)), (self.finger, (40, 60, 220)):
            x, y = (16 * SIZE * place).astype(int)  # in sixteenths of a pixel
            cv2.circle(frame, (x, y), 16 * 5, colour, -1, cv2.LINE_AA, shift=4)
        return frame

    def _observe(self) -> Observation:
        return {"finger": self.finger.astype(np.float32)}


gymnasium.register("Reach-v0", f"{__name__}:Reach", max_episode_steps=60)


def demo(seed: int) -> list[NDArray[np.uint8]]:
    env, solved = Reach(), False
    env.reset(seed=seed)
    frames = [env.render()]
    while not solved:
        heading = env.target - env.finger
        _, _, solved, _, _ = env.step((0.5 * heading / np.linalg.norm(heading)).astype(np.float32))
        frames.append(env.render())
    return frames


def write_videos(folder: Path, count: int = 20) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(count):
        with av.open(folder / f"demo_{seed}.mp4", "w") as video:
            stream = video.add_stream("libx264", rate=30)
            stream.height = stream.width = SIZE
            for frame in demo(seed):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            video.mux(stream.encode())


if __name__ == "__main__":
    write_videos(Path(sys.argv[1]))
