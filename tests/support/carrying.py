"""A toy task in which a gripper carries a block to a mark, and video models for it."""

import cv2
import gymnasium
import numpy as np

from subgoal_sac.core.video import write_video

TASK = "gym/carrying:Carry-v0"
SIZE, FINE = 64, 4  # pixels, and how many times finer a frame is drawn
TABLE, MARK, BLOCK, HAND = (60, 60, 60), (40, 190, 40), (230, 40, 40), (40, 90, 250)
BLOCKS = np.array([[0.12, 0.45], [0.42, 0.85]])  # the corners of where the block may lie
JUMP = 0.17


class Carry(gymnasium.Env):
    def __init__(self, render_mode="rgb_array"):
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 20}
        self.render_mode = render_mode
        self.action_space = gymnasium.spaces.Box(-1, 1, (3,))
        self.observation_space = gymnasium.spaces.Dict(finger=gymnasium.spaces.Box(0, 1, (3,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.opening, self.held = np.array([0.5, 0.12]), 1.0, False
        self.block = self.np_random.uniform(*BLOCKS)
        self.mark = self.np_random.uniform([0.7, 0.4], [0.85, 0.8])
        return self._observe(), {}

    def step(self, action):
        self.hand = (self.hand + 0.025 * action[:2]).clip(0.03, 0.97)
        self.opening = float(np.clip(self.opening - 0.25 * action[2], 0, 1))
        self.held = self.opening < 0.4 and np.abs(self.hand - self.block).max() < 0.06
        self.block = self.hand if self.held else self.block
        solved = bool(np.abs(self.block - self.mark).max() < 0.07)
        return self._observe(), 0.0, solved, False, {"success": solved}

    def move_object(self, rng):
        """Too far for a grasp at the old place, and to where a start might have had it."""
        while not self.held:
            place = rng.uniform(*BLOCKS)
            if np.abs(place - self.block).max() > JUMP:
                self.block = place
                return

    def render(self):
        frame, side = np.full((FINE * SIZE, FINE * SIZE, 3), TABLE, np.uint8), FINE * SIZE
        hand = self.hand, 0.025 + 0.025 * self.opening, HAND
        for place, half, colour in (self.mark, 0.09, MARK), (self.block, 0.065, BLOCK), hand:
            corners = (side * np.array([place - half, place + half])).round().astype(int)
            cv2.rectangle(frame, *corners.tolist(), colour, -1)
        return cv2.resize(frame, (SIZE, SIZE), interpolation=cv2.INTER_AREA)

    def film(self, aim=None):
        """A scripted expert's frames, from here until the block is at its mark, or at `aim`."""
        frames, aim = [self.render()], self.mark if aim is None else aim
        while np.abs(self.block - aim).max() > 0.03:
            gap = (aim if self.held else self.block) - self.hand
            grip = 1 if self.held or np.abs(gap).max() < 0.02 else -1
            self.step(np.r_[0.7 * gap / max(np.linalg.norm(gap), 0.025), grip])
            frames.append(self.render())
        return np.stack(frames)

    def _observe(self):
        return {"finger": np.float32([*self.hand, self.opening])}


gymnasium.register("Carry-v0", Carry, max_episode_steps=120)


def write_videos(folder, count=20):
    env = Carry()
    for seed in range(count):
        env.reset(seed=seed)
        write_video(folder / f"{seed}.mp4", env.film())


def scene_in(frame):
    """The env that a frame shows, found by its colours."""
    env, places = Carry(), []
    for channel in range(3):
        pixels = np.argwhere(frame[..., channel] > 150)[:, ::-1]
        places.append((pixels.min(0) + pixels.max(0) + 1) / (2 * SIZE))
    env.block, env.mark, env.hand = places
    env.opening = float(np.clip((len(pixels) ** 0.5 / (2 * SIZE) - 0.025) / 0.025, 0, 1))
    env.held = env.opening < 0.4 and np.abs(env.hand - env.block).max() < 0.06
    return env


def right_frames(frame, text, aim=None):
    film = scene_in(frame).film(aim)
    return film.repeat(-(-8 // len(film)), axis=0)


def wrong_frames(frame, text):
    """As good a video, in which the block is carried far from its mark."""
    return right_frames(frame, text, aim=np.array([0.5, 0.15]))


def noise(frame, text):
    return np.random.default_rng(0).integers(256, size=(8, *frame.shape), dtype=np.uint8)
