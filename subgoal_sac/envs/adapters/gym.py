"""Any Gymnasium env that takes bounded continuous actions, renders RGB and reports success."""

import json
import re
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.records import SUCCESS_KEYS, Array, EnvSettings, EnvSpec
from subgoal_sac.envs.simulator import Mover, Simulator
from subgoal_sac.utils.images import square

MAX_READINGS = 256


def _succeeds_next(env: gymnasium.Env[Any, Any]) -> bool:
    """An env tells of success only in a step, so it takes one, and its attributes are put back."""
    space: Any = env.action_space
    before = dict(vars(env))
    info = env.step(np.clip(0, space.low, space.high).astype(space.dtype))[-1]
    vars(env).update(before)
    return any(bool(info.get(key)) for key in SUCCESS_KEYS)


class Gym(Simulator):
    def __init__(self, settings: EnvSettings) -> None:
        super().__init__(settings)
        name = settings.name
        if name == tasks.FUNCTION_TASK and not settings.factory:
            raise UserError("A function made this run's envs. Pass --env_name=gym/MODULE:ID.")
        options = {"render_mode": "rgb_array"} | json.loads(settings.kwargs)
        options["max_episode_steps"] = -1  # the time limit is ours to keep
        try:
            by_name = partial(gymnasium.make, name.removeprefix("gym/"), **options)
            self.env = (settings.factory or by_name)()
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise UserError(f"Cannot make {name}: {first_line(error)}") from None
        space = self.env.action_space
        if not isinstance(space, gymnasium.spaces.Box) or not space.is_bounded():
            raise UserError(f"{name} takes {space}, but only a bounded Box can be learned.")
        self._space = space
        text, cameras = tasks.in_words(name), [tasks.GYM.camera]
        self.spec = EnvSpec(space.low.ravel(), space.high.ravel(), text, cameras)

    def reset(self, start: int) -> None:
        # Many envs pass the seed on to generators that take 32 bits.
        seed = int(np.random.SeedSequence(start).generate_state(1)[0])
        self._seen, _ = self.env.reset(seed=seed)
        for _ in range(self.settings.settle_steps):
            self.step(np.clip(0, self.spec.low, self.spec.high))

    def step(self, action: Array) -> tuple[bool, bool]:
        shaped = action.reshape(self._space.shape).astype(self._space.dtype)
        self._seen, reward, terminated, truncated, info = self.env.step(shaped)
        self.reward = float(reward)
        self.truncated = bool(truncated and not terminated)
        return any(bool(info.get(key)) for key in SUCCESS_KEYS), bool(terminated or truncated)

    def render(self, camera: str) -> Array:
        frame = np.asarray(self.env.render())
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise UserError(
                f"{self.settings.name} does not render uint8 RGB: is its render_mode rgb_array?"
            )
        return square(frame, self.settings.image_size, self.settings.fit)

    def proprio(self) -> Array:
        parts = filter(None, self.settings.proprio.split(","))
        return np.concatenate([[], *map(self._reading, parts)]).astype(np.float32)

    def _reading(self, part: str) -> Array:
        """A key of the observation, a slice of it such as `[0:3]`, or both."""
        keys = list(self._seen) if isinstance(self._seen, Mapping) else [""]
        match = re.fullmatch(r"([^\[]*)(?:\[(-?\d*):(-?\d*)\])?", part)
        if not match or match[1] not in keys:
            offered = f"its keys ({', '.join(keys)})" if keys[0] else "a slice of it, such as [0:3]"
            raise UserError(f"env.proprio: '{part}' is not in the observation. Give {offered}.")
        values = np.ravel(self._seen[match[1]] if match[1] else self._seen)
        values = values[slice(*(int(bound) if bound else None for bound in match.groups()[1:]))]
        if not 0 < len(values) <= MAX_READINGS:
            raise UserError(
                f"env.proprio: '{part}' has {len(values)} values, not 1 to {MAX_READINGS}."
            )
        return values

    def low_dim(self) -> Array:
        return np.asarray(gymnasium.spaces.flatten(self.env.observation_space, self._seen))

    def object_mover(self) -> Mover:
        env: Any = self.env.unwrapped
        if hasattr(env, "move_object"):
            return env.move_object
        fix = "Give the env a method move_object(rng) that moves the task's object."
        mujoco = sys.modules.get("mujoco")  # the env's own venv may lack it
        if not (mujoco and isinstance(getattr(env, "data", None), mujoco.MjData)):
            raise UserError(f"{self.settings.name} keeps no MuJoCo data in `data`. {fix}")
        from subgoal_sac.envs import displacement

        model, data = env.data.model, env.data
        if len(bodies := displacement.loose_bodies(model)) != 1:
            found = "several free objects" if bodies else "no free object"
            raise UserError(f"{self.settings.name} has {found}. {fix}")

        def allowed(*path: Array) -> bool:
            # Its arm's reach is unknown, so the object goes no farther from the base than it was.
            return displacement.within(0, model, data, *path) and not _succeeds_next(env)

        return partial(displacement.displace, model, data, bodies, allowed=allowed)

    def close(self) -> None:
        self.env.close()
