"""A toy task that no follower solves: a finger must press on a card to drag it, and a video does
not show the pressure."""

import cv2
import gymnasium
import numpy as np

from subgoal_sac.core.video import write_video

TASK = "gym/dragging:Drag-v0"
SIZE, SPEED, GOAL = 64, 0.06, 0.7


class Drag(gymnasium.Env):
    def __init__(self, render_mode="rgb_array"):
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 20}
        self.render_mode = render_mode
        self.action_space = gymnasium.spaces.Box(-1, 1, (3,))
        self.observation_space = gymnasium.spaces.Dict(finger=gymnasium.spaces.Box(0, 1, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.finger = np.array([0.15, 0.3])
        self.card = self.np_random.uniform([0.15, 0.55], [0.25, 0.8])
        return {"finger": np.float32(self.finger)}, {}

    def step(self, action):
        """The card slips under the finger, by all of its motion unless that presses."""
        before, self.finger = self.finger, (self.finger + SPEED * action[:2]).clip(0.05, 0.95)
        if abs(self.finger[1] - self.card[1]) < 0.3:
            self.card[0] += (self.finger[0] - before[0]) * max(action[2], 0)
        return {"finger": np.float32(self.finger)}, 0.0, False, False, self.info()

    def info(self):
        return {"success": bool(self.card[0] > GOAL)}

    def render(self):
        frame = np.full((SIZE, SIZE, 3), 60, np.uint8)
        for place, colour in (self.card, (230, 40, 40)), (self.finger, (40, 90, 250)):
            centre = (16 * SIZE * place).astype(int).tolist()
            cv2.circle(frame, centre, 80, colour, -1, cv2.LINE_AA, shift=4)
        return frame


gymnasium.register("Drag-v0", Drag, max_episode_steps=25)


def write_videos(folder, count=10):
    env = Drag()
    for seed in range(count):
        env.reset(seed=seed)
        frames = [env.render()]
        while env.card[0] < GOAL + 0.1:
            gap = env.card[1] - 0.17 - env.finger[1]
            env.step(np.array([0.5 * (gap < 0.01), min(gap / SPEED, 0.5), 1]))
            frames.append(env.render())
        write_video(folder / f"{seed}.mp4", np.stack(frames))
