"""Any Gymnasium env that takes bounded continuous actions, renders RGB and reports success."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from subgoal_sac.core import tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.images import square
from subgoal_sac.core.keyframes import alike
from subgoal_sac.core.records import SUCCESS_KEYS, EnvSettings, EnvSpec
from subgoal_sac.core.success import of_last_step, success_flags
from subgoal_sac.envs.adapters.gym_info import correction, instruction
from subgoal_sac.envs.randomness import GlobalGenerators, seed_attributes
from subgoal_sac.envs.simulator import Mover, Simulator

MAX_READINGS = 256
RESET_ATTEMPTS = 50
SLOW_RESETS = 8  # that may be asked of a real robot, if all look the same
MAX_LAG = 8  # steps by which a camera may be behind
FINAL_OBSERVATIONS = ("final_obs", "final_observation", "terminal_observation")  # keys of `info`
OLD_GYM = re.compile(r"values to unpack \(expected [25]|argument 'seed'|`env\.reset\(\)`")
WHOLE_OBSERVATION = "observation"  # a kind of state, which only the env check asks for
UNIT_RANGE = 2.0  # A float picture with no greater value runs from 0 to 1, give or take its glare.


@dataclass(frozen=True)
class GymSpec(EnvSpec):
    picture: str = ""  # the type and shape of what `render` gives
    picture_size: tuple[int, ...] = ()  # its height and width
    vectors: dict[str, int] = field(default_factory=dict)  # the size of each in the observation


def as_rgb(picture: Any, name: str) -> Array:
    """uint8 RGB, from an RGB or RGBA picture of integers or floats."""
    if picture is None:
        raise UserError(f"The render() of {name} gave None. Is its render_mode rgb_array?")
    frame = np.asarray(picture)
    if frame.shape[2:] not in ((3,), (4,)) or frame.dtype.kind not in "uif":
        raise UserError(
            f"The render() of {name} gave {_described(frame)}. It must give one picture as "
            "[height, width, 3] for RGB, or [height, width, 4] for RGBA."
        )
    frame = frame[..., :3]
    if frame.dtype == np.uint8:
        return frame
    low, high = frame.min(), frame.max()
    if not 0 <= low <= high < 256:
        raise UserError(
            f"The render() of {name} gave values from {low:g} to {high:g}. They must lie from 0 "
            "to 255, or from 0 to 1 as floats."
        )
    scale = 255 if frame.dtype.kind == "f" and high <= UNIT_RANGE else 1
    return np.rint(scale * frame).clip(max=255).astype(np.uint8)


def _is_picture(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.shape[2:] in ((3,), (4,))


def _described(array: Array) -> str:
    return f"{array.dtype} {list(array.shape)}"


def _succeeds_next(env: gymnasium.Env[Any, Any]) -> bool:
    """An env tells of success only in a step, so it takes one, and its attributes are put back."""
    space: Any = env.action_space
    before = dict(vars(env))
    info = env.step(np.clip(0, space.low, space.high).astype(space.dtype))[-1]
    vars(env).update(before)
    return any(success_flags(info).values())


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each array of a nested observation, under its path."""
    if isinstance(value, tuple) and not all(map(np.isscalar, value)):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _leaves(part, f"{path}/{key}" if path else str(key))
    else:
        yield path, value


class Gym(Simulator):
    def __init__(self, settings: EnvSettings) -> None:
        super().__init__(settings)
        name = settings.name
        if name == tasks.FUNCTION_TASK and not settings.factory:
            raise UserError("A function made this run's envs. Pass --env_name=gym/MODULE:ID.")
        if name == tasks.FUNCTION_TASK and json.loads(settings.kwargs):
            raise UserError(
                "env.kwargs cannot reach an env that a function makes. Pass them there."
            )
        options = {"render_mode": "rgb_array"} | json.loads(settings.kwargs)
        # The time limit is ours to keep. Gymnasium 0.29 would take -1 for a limit.
        options["max_episode_steps"] = sys.maxsize
        try:
            by_name = partial(gymnasium.make, name.removeprefix("gym/"), **options)
            with GlobalGenerators(0).in_use():  # what it draws now must agree between envs
                self.env = (settings.factory or by_name)()
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise UserError(f"Cannot make {name}: {first_line(error)}") from None
        space = self.env.action_space
        if not isinstance(space, gymnasium.spaces.Box) or not space.is_bounded():
            raise UserError(f"{name} takes {space}, but only a bounded Box can be learned.")
        self._space = space
        self._info_keys: set[str] = set()
        self.spec = EnvSpec(space.low.ravel(), space.high.ravel(), tasks.in_words(name))
        self._idle = np.clip(0, self.spec.low, self.spec.high)
        self._begin(0)
        # Floats of a picture's shape may be anything, such as a point cloud, unless they are named.
        cameras = [
            key
            for key, value in _leaves(self._seen)
            if key and _is_picture(value) and (value.dtype == np.uint8 or key in settings.cameras)
        ]
        # An env whose observation holds the picture need not be able to render.
        if not set(settings.cameras) <= set(cameras):
            cameras.insert(0, tasks.GYM.camera)
        camera = settings.cameras[0] if settings.cameras[0] in cameras else tasks.GYM.camera
        self._study_resets(camera)
        picture = np.asarray(self._picture(camera))
        self.spec = GymSpec(
            **vars(replace(self.spec, cameras=cameras)),
            picture=_described(picture),
            picture_size=picture.shape[:2],
            vectors={key: len(values) for key, values in self._vectors().items()},
        )

    def _study_resets(self, camera: str) -> None:
        """An env that does not repeat may be a real robot, which gets no action of our own."""

        def look(seed: int) -> Array:
            self._begin(seed)
            return self.render(camera)

        def look_after(seed: int, push: float) -> Array:
            look(seed)
            self._hold(self.spec.from_unit(np.full_like(self._idle, push)), MAX_LAG)
            self.render(camera)  # A camera may give what was last asked of it.
            return look(0)

        def count_starts(first: Array, resets: int) -> None:
            if all(alike(first, look(seed)) for seed in range(1, resets)):
                self.spec = replace(self.spec, starts=1)

        if len({(first := look(0)).tobytes() + self.proprio().tobytes() for _ in range(2)}) == 1:
            for lag in range(MAX_LAG + 1):
                self.spec = replace(self.spec, lag=lag)
                if alike(look_after(1, -0.5), first := look_after(2, 0.5)):
                    count_starts(first, RESET_ATTEMPTS)
                    return
        self.spec = replace(self.spec, repeatable=False, lag=0)
        count_starts(first, SLOW_RESETS)

    def reset(self, start: int) -> None:
        """It draws again if a start is already solved, or has no finite reading to hold."""
        # Many envs pass the seed on to generators that take 32 bits.
        for seed in np.random.SeedSequence(start).generate_state(RESET_ATTEMPTS).tolist():
            solved = self._begin(seed)
            if self.spec.repeatable:  # Most envs tell of success only in a step.
                solved = self._hold(self._idle, 1)
                self._begin(seed)
            if not solved and np.isfinite(self.proprio()).all():
                return
        if solved:
            raise self._solved_at_once(f"from {RESET_ATTEMPTS} starts in a row")

    def _begin(self, seed: int) -> bool:
        """Returns whether the env says that this start is solved."""
        self._seed(seed)
        self._seen, info = self._ask("reset", 2, seed=seed)
        self._drawn: dict[str, Array] = {}  # the episode's latest picture from each camera
        self._has_restarted = False
        self._info_keys.update(info)
        self.instruction = instruction(info)
        solved = any(success_flags(info).values())
        for _ in range(self.settings.settle_steps + self.spec.lag):
            if self.spec.lag and tasks.GYM.camera in self.settings.cameras:
                self.env.render()  # It may have a buffer that only drawing empties.
            solved = self._hold(self._idle, 1)
        self._is_fresh = True
        return solved

    def _hold(self, action: Array, steps: int) -> bool:
        """Takes steps that belong to no episode, and returns whether the last one succeeded."""
        for _ in range(steps):
            solved, ended = self._advance(action)
            if ended:
                break
        return solved

    def _solved_at_once(self, where: str) -> UserError:
        return UserError(
            f"{self.settings.name} reports success at its first step, {where}. Let reset() clear "
            "the success flag, and draw only starts that are not already solved."
        )

    def _ask(self, method: str, count: int, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        try:
            with self._generators.in_use():
                answer = getattr(self.env, method)(*arguments, **options)
            if isinstance(answer, tuple) and len(answer) == count:
                return answer
            fault = f"it does not return {count} values"
        except (ValueError, TypeError, AssertionError) as error:  # Gymnasium's wrappers fail first.
            if not OLD_GYM.search(fault := first_line(error)):
                raise
        raise UserError(
            f"The {method}() of {self.settings.name} seems to have old Gym's form: {fault}. Let "
            "reset(seed=None, options=None) return (observation, info), and step(action) return "
            "(observation, reward, terminated, truncated, info)."
        )

    def _seed(self, seed: int) -> None:
        """Many an env draws its start from some other generator than the one that is seeded."""
        self._generators = GlobalGenerators(seed)
        layer: Any = self.env
        while layer is not None:
            seed_attributes(layer, seed)
            layer = vars(layer).get("env")
            layer = layer if isinstance(layer, gymnasium.Env) else None
        for space in vars(self.env.unwrapped).values():
            if isinstance(space, gymnasium.Space):
                space.seed(seed)

    def step(self, action: Array) -> tuple[bool, bool]:
        solved, ended = self._advance(action)
        if solved and self._is_fresh and not self.spec.repeatable:  # `reset` could not try it.
            raise self._solved_at_once("which no policy has earned")
        self._is_fresh = False
        return solved, ended

    def _advance(self, action: Array) -> tuple[bool, bool]:
        shaped = action.reshape(self._space.shape).astype(self._space.dtype)
        self._seen, reward, terminated, truncated, info = self._ask("step", 5, shaped)
        # An env that resets itself already shows the next episode.
        finals = [info[key] for key in FINAL_OBSERVATIONS if info.get(key) is not None]
        self._seen = finals[0] if finals else self._seen
        self._has_restarted = bool(finals) or info.get("final_info") is not None
        self._info_keys.update(of_last_step(info))
        self.correction = correction(info, self.spec)
        if not self._has_restarted:
            self.instruction = instruction(info) or self.instruction
        self.reward = float(reward)
        self.truncated = bool(truncated and not terminated)
        return any(success_flags(info).values()), bool(terminated or truncated)

    def check_episode(self) -> None:
        if self._info_keys.isdisjoint(SUCCESS_KEYS):
            found = ", ".join(sorted(map(str, self._info_keys))) or "nothing"
            raise UserError(
                f"In a whole episode, the info of {self.settings.name} never had "
                f"{' or '.join(SUCCESS_KEYS)}, so no episode could count as solved. It had: "
                f"{found}. Return one of those keys from step(), also when it is False."
            )

    def render(self, camera: str) -> Array:
        if not (self._has_restarted and camera == tasks.GYM.camera and camera in self._drawn):
            frame = as_rgb(self._picture(camera), self.settings.name)
            self._drawn[camera] = square(frame, self.settings.image_size, self.settings.fit).copy()
        return self._drawn[camera]

    def _picture(self, camera: str) -> Any:
        return (
            self.env.render() if camera == tasks.GYM.camera else dict(_leaves(self._seen))[camera]
        )

    def state(self, kind: str) -> Array:
        if kind != WHOLE_OBSERVATION:
            return super().state(kind)
        values = np.concatenate([[], *self._vectors().values()]).astype(np.float32)
        return np.where(np.isfinite(values), values, 0)

    def _vectors(self) -> dict[str, Array]:
        """The parts of the observation that `env.proprio` could name, which leaves out pictures."""
        leaves = sorted(dict(_leaves(self._seen)).items())
        arrays = {key: np.ravel(value) for key, value in leaves}
        return {
            k: x for k, x in arrays.items() if x.dtype.kind in "buif" and x.size <= MAX_READINGS
        }

    def proprio(self) -> Array:
        parts = filter(None, self.settings.proprio.split(","))
        return np.concatenate([[], *map(self._reading, parts)]).astype(np.float32)

    def _reading(self, part: str) -> Array:
        """A key of the observation, a slice of it such as `[0:3]`, or both."""
        leaves = dict(_leaves(self._seen))
        match = re.fullmatch(r"([^\[]*)(?:\[(-?\d*):(-?\d*)\])?", part)
        key = match and (match[1] if match[1] in leaves else match[1].replace(".", "/"))
        if not match or key not in leaves:
            keys = f"one of its keys, with / between nested ones: {', '.join(leaves)}"
            offered = "a slice of it, such as [0:3]" if "" in leaves else keys
            raise UserError(
                f"env.proprio: '{part}' is no array of the observation. Give {offered}."
            )
        values = np.ravel(leaves[key])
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
