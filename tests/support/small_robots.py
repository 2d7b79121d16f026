"""Small Gymnasium robots, with and without a gripper, that lay their observations out variously."""

import gymnasium
import numpy as np

SIZE = 96


class Hand(gymnasium.Env):
    """A square that moves in the picture, beside a block and a goal. Its last joint sizes it."""

    rows, columns = np.mgrid[:SIZE, :SIZE] / SIZE

    def __init__(
        self,
        render_mode="rgb_array",
        last="gripper",  # or "height", a third axis of the arm; or None
        begins=1.0,  # where the last joint begins; None draws it
        speed=0.25,  # of the last joint's travel, in a step
        targets=False,
        layout="robot",
        picture="uint8",
        fault=None,
    ):
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 20}
        self.render_mode, self.last, self.begins, self.targets = render_mode, last, begins, targets
        self.layout, self.picture, self.fault = layout, picture, fault
        self.speeds = np.array([0.02, 0.02, speed])[: 3 if last else 2]
        self.action_space = gymnasium.spaces.Box(-1, 1, self.speeds.shape)
        self.reset()
        self.observation_space = _space(self._observe())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = np.random.default_rng() if self.fault == "unseeded" else self.np_random
        rng = np.random.default_rng(0) if self.fault == "one start" else rng
        self.block, self.goal = rng.uniform([[0.15, 0.4], [0.7, 0.4]], [[0.4, 0.8], [0.85, 0.8]])
        begins = rng.uniform() if self.begins is None else self.begins
        self.joints = self.first = np.array([0.5, 0.12, begins])[: len(self.speeds)]
        self.velocity, self.time = 0 * self.joints, 0
        return self._observe(), {}

    def step(self, action):
        wanted = ((action + 1) / 2 - self.joints) / self.speeds / 3 if self.targets else action
        moved = (self.joints + self.speeds * np.clip(wanted, -1 - 4 * self.targets, 5)).clip(0, 1)
        self.velocity, self.joints, self.time = moved - self.joints, moved, self.time + 1
        key = "solved" if self.fault == "no success" else "success"
        return self._observe(), 0.0, False, False, {key: self.fault == "always solved"}

    def render(self):
        joints = self.first if self.fault == "frozen" else self.joints
        frame = np.full((SIZE, SIZE, 3), 60, np.uint8)
        half, up = 0.03 + 0.02 * joints[-1] * (self.last == "gripper"), 0
        if self.last == "height":  # The camera looks down at an angle.
            up = 0.4 * (joints[2] - 1)
        hand = joints[:2] - [0, up], half, (90, 200, 250)
        for place, half, colour in (self.goal, 0.1, (90, 160, 90)), (self.block, 0.06, 230), hand:
            inside = (abs(self.columns - place[0]) < half) & (abs(self.rows - place[1]) < half)
            frame[inside] = colour
        return PICTURES[self.picture](frame)

    def _observe(self):
        joints, offset = self.joints, self.block - self.joints[:2]
        layouts = {
            "robot": {"robot": joints},
            "nested": {"agent": {"qpos": joints, "qvel": self.velocity}, "goal": self.goal},
            "pixels": {"robot": joints, "pixels": {"front": np.full((32, 32, 3), 200 * joints[0])}},
            "blind": {"goal": self.goal},
            # As Gymnasium-Robotics' Fetch: the object relative to the hand, and two fingers.
            "flat": np.r_[
                joints[:2], self.block, offset, joints[2:], joints[2:], self.velocity, self.time
            ],
        }
        return _float32(layouts[self.layout])


def _float32(value):
    if isinstance(value, dict):
        return {key: _float32(part) for key, part in value.items()}
    return np.float32(value)


def _space(value):
    if isinstance(value, dict):
        return gymnasium.spaces.Dict({key: _space(part) for key, part in value.items()})
    return gymnasium.spaces.Box(-1e3, 1e3, value.shape)


PICTURES = {
    "uint8": lambda frame: frame,
    "float": lambda frame: frame / 255,
    "float to 255": np.float32,
    "rgba": lambda frame: np.dstack([frame, np.full((SIZE, SIZE), 255, np.uint8)]),
    "signed": lambda frame: frame / 127.5 - 1,
    "channels first": lambda frame: frame.transpose(2, 0, 1),
    "none": lambda frame: None,
    "blank": lambda frame: 0 * frame + np.uint8([0, 0, 200]),
}

gymnasium.register("Hand-v0", Hand, max_episode_steps=120, disable_env_checker=True)
