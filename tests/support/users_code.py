"""What a user would bring: a Gymnasium env, policies, a reward model and a planner."""

import gymnasium
import numpy as np

CALLS = []


class Slider(gymnasium.Env):
    """A red square below a blue sky must reach the right edge. Its action range is lopsided."""

    def __init__(self, render_mode="rgb_array"):
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
        self.render_mode = render_mode
        self.action_space = gymnasium.spaces.Box(np.float32([-2, 0]), np.float32([6, 1]))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0, 20)
        return np.float32([self.place]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place = float(np.clip(self.place + action[0] - 2, 0, 56))
        return np.float32([self.place]), self.place, False, False, {"is_success": self.place >= 56}

    def render(self):
        frame = np.zeros((64, 64, 3), np.uint8)
        frame[:16, :, 2] = 255
        frame[40:48, round(self.place) : round(self.place) + 8, 0] = 255
        return frame


class Wide(Slider):
    def render(self):
        """White at both sides, outside the middle square."""
        return np.pad(
            np.zeros((64, 64, 3), np.uint8), [(0, 0), (32, 32), (0, 0)], constant_values=255
        )


gymnasium.register("Wide-v0", Wide)
gymnasium.register("Slider-v0", Slider, max_episode_steps=200)


def push(batch):
    """Chunks of 4 at top speed."""
    CALLS.append(batch)
    return np.tile([6.0, 0.0], (len(batch["seed"]), 4, 1))


def stagger(batch):
    return [np.random.default_rng(seed).uniform([0, 0], [6, 1], (4, 2)) for seed in batch["seed"]]


def half_way(histories, texts):
    CALLS.append((histories, texts))
    return [0.5] * len(texts), [float(len(history) >= 5) for history in histories]


def fade(frame, text):
    """As AVDC answers: the future alone, channels first, from 0 to 1, at its own size."""
    CALLS.append(text)
    return np.linspace(0, 1, 7)[:, None, None, None] * np.ones((3, 24, 32))


def mean_colour():
    import torch  # Simulators import this file too, and need no torch.

    return torch.nn.AdaptiveAvgPool2d(1)


class Stuck:
    """A controller that never moves."""

    def __init__(self, built_in):
        self.context = built_in.context

    def act(self, *_):
        return np.zeros(2)


class Mute(Stuck):
    def act(self, *_):
        pass
