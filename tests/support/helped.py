"""The toy finger, with an instruction for each episode and a scripted stand-in for a person."""

import secrets

import gymnasium
import numpy as np
from my_simulator import Reach

TASK = "gym/helped:Helped-v0"


class Helped(Reach):
    """The person takes over whenever an action leads away from the target."""

    def __init__(self, render_mode="rgb_array", keys="hil_serl", repeats=True):
        super().__init__(render_mode)
        self.keys, self.repeats = keys, repeats

    def reset(self, *, seed=None, options=None):
        seen, _ = super().reset(seed=seed if self.repeats else secrets.randbits(32))
        return seen, {"instruction": "go left" if self.target[0] < 0.5 else "go right"}

    def step(self, action):
        way = (self.target - self.finger) / np.linalg.norm(self.target - self.finger)
        wrong = bool(self.keys) and action @ way < 0
        *outcome, info = super().step(way if wrong else action)
        if self.keys == "gym_hil":
            info |= {"is_intervention": wrong, "teleop_action": way if wrong else action}
        elif wrong:
            info["intervene_action"] = way
        return *outcome, info


gymnasium.register("Helped-v0", Helped, max_episode_steps=60)
