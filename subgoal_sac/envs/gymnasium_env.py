"""Any of our simulators as a Gymnasium env. It runs in a worker, so it can live beside torch."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from subgoal_sac.config.loading import load_config
from subgoal_sac.core import seeds, tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import StepResult
from subgoal_sac.envs.pool import EnvPool

Observation = dict[str, Array]


def make_env(
    env_name: str, *, config: Mapping[str, Any] | None = None, evaluation: bool = False
) -> gymnasium.Env[Observation, Array]:
    """The reward is the share of a step's repeats that succeeded. See docs/reward_models.md."""
    options = load_config(None, config or {})
    pool = EnvPool(options.env_settings(tasks.canonical_name(env_name)), size=1, cores=1)
    try:
        return _PoolEnv(pool, options.action_repeat, evaluation)
    except BaseException:
        pool.close()
        raise


class _PoolEnv(gymnasium.Env[Observation, Array]):
    def __init__(self, pool: EnvPool, repeat: int, evaluation: bool) -> None:
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 20}
        self.render_mode, self.text = "rgb_array", pool.spec.text
        self._pool, self._repeat, self._evaluation = pool, repeat, evaluation
        self._latest: StepResult = pool.call("reset", 0)
        self._episode, self._ended = -1, True
        self.action_space = spaces.Box(-1, 1, pool.spec.low.shape)
        self.observation_space: Any = spaces.Dict(
            {
                name: spaces.Box(0, 255, part.shape, np.uint8)
                if part.dtype == np.uint8
                else spaces.Box(-1e6, 1e6, part.shape)
                for name, part in self._observe().items()
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode, self._ended = self._episode + 1 if seed is None else seed % 2**32, False
        start = seeds.start(seeds.Stream.EVALUATION_START, self._episode)
        if not self._evaluation:
            start = seeds.start(seeds.Stream.TRAINING_START, int(self.np_random.integers(2**32)))
        self._latest = self._pool.call("reset", start)
        return self._observe(), {}

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._ended:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        if np.shape(action) != self.action_space.shape or not np.isfinite(action).all():
            raise UserError(f"An action must be finite and in {self.action_space}, not {action}.")
        held = np.tile(np.clip(action, -1, 1), (self._repeat, 1))
        step = self._latest = self._pool.call("step", self._pool.spec.from_unit(held))
        self._ended = step.ended
        info = {"success": any(step.successes), "sim_steps": step.sim_steps}
        reward = sum(step.successes) / self._repeat
        return self._observe(), reward, step.terminated, step.timed_out, info

    def render(self) -> Any:
        return self._latest.frame.copy()

    def close(self) -> None:
        self._pool.close()

    def _observe(self) -> Observation:
        cameras, step = self._pool.settings.cameras, self._latest
        names = ["image", *(f"image_{camera}" for camera in cameras[1:])]
        views = dict(zip(names, np.hsplit(step.frame.copy(), len(cameras)), strict=True))
        return views | ({"hand": step.state} if len(step.state) else {})
