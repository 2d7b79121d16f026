"""A toy task in which a round blue finger pushes a puck to a mark, and videos of a yellow bar."""

import cv2
import gymnasium
import numpy as np

from subgoal_sac.core.video import write_video

TASK = "gym/pushing:Push-v0"
SIZE, FINE = 64, 4  # pixels, and how many times finer a frame is drawn
TABLE, MARK, PUCK = (60, 60, 60), (40, 190, 40), (230, 40, 40)
FINGER, BAR = (40, 90, 250), (250, 220, 60)
PUCK_RADIUS, FINGER_RADIUS, BAR_SIDES = 0.08, 0.05, np.array([0.02, 0.11])


class Push(gymnasium.Env):
    def __init__(self, render_mode="rgb_array", bar=False):
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 20}
        self.render_mode, self.bar = render_mode, bar
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))
        self.observation_space = gymnasium.spaces.Dict(finger=gymnasium.spaces.Box(0, 1, (2,)))
        self.contact = PUCK_RADIUS + (BAR_SIDES[0] if bar else FINGER_RADIUS)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.finger = np.array([0.1, 0.15 if self.bar else 0.5])
        self.puck = self.np_random.uniform([0.36, 0.3], [0.46, 0.7])
        self.mark = self.np_random.uniform([0.75, 0.35], [0.85, 0.65])
        return {"finger": np.float32(self.finger)}, {}

    def step(self, action):
        """Friction takes the puck mostly along with the finger."""
        move = 0.02 * action
        self.finger = (self.finger + move).clip(0.03, 0.97)
        gap = self.puck - self.finger
        if (overlap := self.contact - np.linalg.norm(gap)) > 0:
            way = gap / np.linalg.norm(gap) + 2 * move / (np.linalg.norm(move) + 1e-9)
            self.puck = (self.puck + overlap * way / np.linalg.norm(way)).clip(0.05, 0.95)
        solved = bool(np.linalg.norm(self.puck - self.mark) < 0.07)
        return {"finger": np.float32(self.finger)}, 0.0, solved, False, {"success": solved}

    def render(self):
        frame, side = np.full((FINE * SIZE, FINE * SIZE, 3), TABLE, np.uint8), FINE * SIZE
        discs = [(self.mark, 0.1, MARK), (self.puck, PUCK_RADIUS, PUCK)]
        for place, radius, colour in discs + [(self.finger, FINGER_RADIUS, FINGER)] * (
            not self.bar
        ):
            cv2.circle(frame, (side * place).round().astype(int), round(side * radius), colour, -1)
        if self.bar:
            corners = side * np.array([self.finger - BAR_SIDES, self.finger + BAR_SIDES])
            cv2.rectangle(frame, *corners.round().astype(int).tolist(), BAR, -1)
        return cv2.resize(frame, (SIZE, SIZE), interpolation=cv2.INTER_AREA)

    def film(self):
        frames, way = (
            [self.render()],
            (self.mark - self.puck) / np.linalg.norm(self.mark - self.puck),
        )
        for stop in self.puck - 1.5 * self.contact * way, self.mark - self.contact * way:
            while (distance := np.linalg.norm(stop - self.finger)) > 0.01:
                self.step(0.6 * (stop - self.finger) / distance)
                frames.append(self.render())
        return np.stack(frames)


gymnasium.register("Push-v0", Push, max_episode_steps=120)


def films(count, bar):
    env = Push(bar=bar)
    return [(env.reset(seed=seed), env.film())[1] for seed in range(count)]


def write_videos(folder, bar):
    for index, frames in enumerate(films(20, bar)):
        write_video(folder / f"{index}.mp4", frames)
