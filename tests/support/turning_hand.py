"""A hand that gives its rotation in any form, with a gripper that is only open or shut."""

import gymnasium
import numpy as np
from scipy.spatial.transform import Rotation

from subgoal_sac.core.episode import Episode
from subgoal_sac.robots.dynamics import Trajectory
from subgoal_sac.robots.random_actions import correlated_noise


class Hand:
    """It slides along two axes and turns. Its last reading is a gripper's."""

    def __init__(self, form, start, axes, shuts_at=0):
        self.form, self.axes, self.shuts_at = form, np.array(axes), shuts_at
        self.start = Rotation.from_euler("xyz", start, degrees=True)

    def reset(self, turn=(0, 0, 0)):
        self.place, self.opening = np.array([0.4, 0.1]), 0.04
        self.turn = Rotation.from_rotvec(turn) * self.start
        return self.read()

    def step(self, action):
        self.place = self.place + 0.02 * action[:2]
        self.opening = 0.04 * (action[-1] < self.shuts_at)
        self.turn = Rotation.from_rotvec(action[2:-1] @ self.axes) * self.turn
        return self.read()

    def read(self):
        return np.float32(np.r_[self.place, self.form(self.turn), self.opening]).astype(float)

    def warm_up(self):
        episodes = []
        for seed in range(12):
            episode, seen = Episode(seed, seed), [self.reset()]
            for _ in range(25):
                episode.add_action(correlated_noise(episode, 3 + len(self.axes)))
                seen.append(self.step(episode.actions[-1]))
            episodes.append(Trajectory(np.array(seen), np.stack(episode.actions)))
        return episodes


class TurningHand(gymnasium.Env):
    def __init__(self, render_mode="rgb_array"):
        self.metadata, self.render_mode = {"render_modes": ["rgb_array"]}, render_mode
        self.hand = Hand(lambda turn: turn.as_quat(True), [180, 0, 30], [[0, 0, 0.02]])
        self.action_space = gymnasium.spaces.Box(-1, 1, (4,))
        self.observation_space = gymnasium.spaces.Dict(hand=gymnasium.spaces.Box(-9, 9, (7,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"hand": self.hand.reset()}, {}

    def step(self, action):
        return {"hand": self.hand.step(action)}, 0.0, False, False, {"success": False}

    def render(self):
        return np.zeros((32, 32, 3), np.uint8)


gymnasium.register("TurningHand-v0", TurningHand, max_episode_steps=120, disable_env_checker=True)
