"""Meta-World v3, with stock physics, goal markers and success test."""

import warnings
from functools import partial
from typing import Any

import cv2
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP

from subgoal_sac.envs.rendering import Camera
from subgoal_sac.records import Array, EnvSettings

DEFAULT_CAMERA = "corner4"  # corner2, moved close to the table as most papers move it
UPSIDE_DOWN_CAMERAS = {"corner", "corner2", "corner3", "corner4"}


def stock_env(name: str, **options: Any) -> Any:
    """The simulator itself, drawing each start from the task's whole range."""
    env: Any = ALL_V3_ENVIRONMENTS[f"{name}-v3"](**options)
    env._set_task_called = True
    env._freeze_rand_vec = False
    env.seeded_rand_vec = True
    # The scripted experts read the goal. The observation space, which clips it, is cached.
    env._partially_observable = False
    vars(env).pop("sawyer_observation_space", None)
    return env


def _positions(env: Any) -> Array:
    """Meta-World's observation with the objects' orientations left at zero.

    They take half of a step's time, and neither physics, success tests nor experts read them.
    """
    state, objects = np.zeros(18), env._get_pos_objects()
    gap = np.linalg.norm(env.data.body("rightclaw").xpos - env.data.body("leftclaw").xpos)
    state[:3], state[3], state[4:7] = env.get_endeff_pos(), min(gap / 0.1, 1.0), objects[:3]
    if len(objects) > 3:
        state[11:14] = objects[3:]
    return state


class MetaWorld:
    action_dim = 4

    def __init__(self, settings: EnvSettings) -> None:
        self.env = stock_env(settings.name)
        self.env.max_path_length = np.inf  # the time limit is ours to keep
        self.env._get_curr_obs_combined_no_goal = partial(_positions, self.env)
        expert: Any = ENV_POLICY_MAP[f"{settings.name}-v3"]
        self._expert = expert()
        self._settle_steps = settings.settle_steps
        camera = DEFAULT_CAMERA if settings.camera == "auto" else settings.camera
        self._upside_down = camera in UPSIDE_DOWN_CAMERAS
        self._camera = Camera(self.env.model, camera, settings.image_size, settings.quality)

    def reset(self, start: int) -> None:
        self.env.seed(start)  # reset ignores its own seed argument
        self._state, _ = self.env.reset()
        for _ in range(self._settle_steps):
            self.step(np.zeros(self.action_dim, np.float32))

    def step(self, action: Array) -> tuple[bool, bool]:
        self._state, _, _, _, info = self.env.step(action)
        return bool(info["success"]), False

    def render(self) -> Array:
        frame = self._camera.render(self.env.data)
        return cv2.flip(frame, -1) if self._upside_down else frame

    def hand(self) -> Array:
        return np.array(self._state[:4], np.float32)

    def expert_action(self) -> Array:
        with warnings.catch_warnings(action="ignore"):  # the experts warn that they get clipped
            action = self._expert.get_action(self._state.copy())
        return np.clip(action, -1, 1).astype(np.float32)

    def close(self) -> None:
        self._camera.close()
