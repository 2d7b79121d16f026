"""What users would otherwise assemble: Stable-Baselines3's SAC on an encoding Gymnasium env."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import SAC

from subgoal_sac.config import Config
from subgoal_sac.core.arrays import Array
from subgoal_sac.envs.adapters.metaworld import HAND, stock_env
from subgoal_sac.envs.rendering import Cameras
from subgoal_sac.perception.encoders.backbones import load_backbone


class EncodedEnv(gymnasium.Env[Array, Array]):
    """Its observation is as wide as the product's, so that the networks are the same size."""

    def __init__(self, task: str, config: Config, width: int, our_renderer: bool) -> None:
        settings = config.env_settings(task)
        size, camera = settings.image_size, settings.camera
        self._config = config
        self._env = stock_env(
            task, render_mode="rgb_array", camera_name=camera, width=size, height=size
        )
        self._render: Callable[[], Array] = self._env.render
        if our_renderer:
            cameras = Cameras(self._env.model, settings, HAND)
            self._render = lambda: cameras.render(self._env.data, camera)
        self._encoder = load_backbone(config.encoder.name, config.encoder.features, (size, size))
        dim = self._encoder(torch.zeros(1, size, size, 3))[0].numel()
        # A random projection costs what a fitted one does; only speed is measured here.
        self._projection = torch.randn(config.encoder.projection_dim, dim) / dim**0.5
        self._width = width
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (width,))
        self.action_space = gymnasium.spaces.Box(-1, 1, (4,))

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        self._env.reset()
        return self._observe(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        for _ in range(self._config.action_repeat):
            info = self._env.step(action)[-1]
        timed_out = self._env.curr_path_length >= self._config.episode_length
        return self._observe(), float(info["success"]), False, timed_out, {}

    def _observe(self) -> Array:
        with torch.inference_mode():
            features = self._encoder(torch.from_numpy(self._render().copy())[None])[0].flatten()
            return np.resize((self._projection @ features).numpy(), self._width)


def plain_stepper(task: str, config: Config, width: int, our_renderer: bool) -> Callable[[], int]:
    """A function that trains a little, and returns the simulator steps that it took."""
    model = SAC(
        "MlpPolicy",
        EncodedEnv(task, config, width, our_renderer),
        buffer_size=100_000,
        learning_starts=20,
        batch_size=config.sac.batch_size,
        train_freq=1,
        gradient_steps=config.sac.updates_per_step,
        policy_kwargs={"net_arch": [config.sac.hidden_dim] * config.sac.hidden_depth},
        device="cpu",
    )
    model.learn(30)

    def step() -> int:
        model.learn(4, reset_num_timesteps=False)
        return 4 * config.action_repeat

    return step
