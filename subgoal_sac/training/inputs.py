"""Tells whether a resumed run still has the env and the demos that it began with.

A config knows both only by name, so a run keeps a small record of what they were. For the demos,
that is their number, and each one's length, first, middle and last frames, and actions if they are
used; demos that are gone are not missed. For a Gymnasium env, it is the action range and a few
steps from a few starts. An env that a function makes also has its classes, code and arguments kept.
"""

import ast
import inspect
import logging
import textwrap
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import cv2
import gymnasium
import numpy as np

from subgoal_sac.config import Job
from subgoal_sac.core import seeds, storage, tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EpisodeOptions
from subgoal_sac.datasets.readers import patterns
from subgoal_sac.envs.pool import EnvPool

FILE = "inputs.npz"
PROBED_STARTS, PROBED_STEPS = 3, 4
THUMBNAIL_SIDE = 24
# Decoders, renderers and physics round differently on other machines.
PIXEL_TOLERANCE, TOLERANCE = 4, 1e-3

Record = dict[str, Array]  # Each key names its entry in a message.


def record(job: Job, pool: EnvPool, described: Mapping[str, str]) -> None:
    found = _demos(job, pool) | {key: np.array(text) for key, text in described.items()}
    # What an env does not repeat, as when it ignores its seed, cannot identify it.
    first, second = _behaviour(pool), _behaviour(pool)
    unsteady = {_kind(key) for key in first if not _same(first[key], second[key], exactly=True)}
    arrays: dict[str, Any] = found | {k: v for k, v in first.items() if _kind(k) not in unsteady}
    with storage.replacing(job.folder / FILE) as file:
        np.savez_compressed(file, **arrays)


def check(job: Job, pool: EnvPool, described: Mapping[str, str]) -> None:
    """Refuses other inputs. A run that has no record takes the present ones for its own."""
    if not (path := job.folder / FILE).exists():
        record(job, pool, described)
        return
    try:
        with np.load(path) as file:
            stored = dict(file)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise UserError(f"{path} is damaged. Delete it, and resume again.") from None
    found = {key: np.array(text) for key, text in described.items()}
    found |= _demos(job, pool) | _behaviour(pool)
    if changed := [key for key in found if key in stored and not _same(stored[key], found[key])]:
        more = f", and {len(changed) - 3} more" if len(changed) > 3 else ""
        raise UserError(
            f"Cannot resume {job.folder}: it began with another env or other demos. These differ: "
            f"{', '.join(changed[:3])}{more}. Start a new run with another experiment_name. If "
            f"the change cannot affect what was learned, delete {path} and resume."
        )


def describe_env(env: gymnasium.Env[Any, Any]) -> dict[str, str]:
    """The classes, code and settings of a new env and its wrappers."""
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    # Gymnasium adds its own checkers, which differ between its versions.
    layers = [each for each in layers if not type(each).__module__.endswith("wrappers.common")]
    code = [source for layer in layers for source in _users_code(type(layer))]
    described = {
        "the env's class": " ".join(type(layer).__qualname__ for layer in layers),
        "the env's time limit": str(env.spec and env.spec.max_episode_steps),
    }
    if code:
        described["the env's code"] = storage.fingerprint(code)
    for layer in layers:
        # Other attributes may hold a time, a port or a random draw, which differ in every env.
        for name in inspect.signature(type(layer).__init__).parameters:
            value = vars(layer).get(name, vars(layer).get(f"_{name}"))
            if isinstance(value, bool | int | float | str):
                described[f"{type(layer).__name__}.{name}"] = repr(value)
    return described


def _users_code(kind: type) -> Iterator[str]:
    """The methods that no installed package defines, less their comments and layout."""
    for base in takewhile(lambda base: base is not gymnasium.Env, kind.__mro__):
        for method in filter(inspect.isfunction, vars(base).values()):
            if not {"site-packages", "dist-packages"} & set(
                Path(method.__code__.co_filename).parts
            ):
                with suppress(OSError, SyntaxError):  # Code typed at a prompt has no source.
                    yield ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(method))))


def _behaviour(pool: EnvPool) -> Record:
    """How a user's env answers a few gentle actions. A config fixes any other simulator."""
    found: Record = {}
    for each in pool.by_task():
        if tasks.family(name := each.settings.name) != tasks.GYM:
            continue
        spec = each.spec
        found[f"the action range of {name}"] = np.stack([spec.low, spec.high])
        for index in range(PROBED_STARTS):
            start = seeds.start(seeds.Stream.VALIDATION_START, index)
            unit = 0.5 * np.cos(index + np.arange(len(spec.low)))
            first = each.call("reset", start, EpisodeOptions(rewards=True))
            last = each.call("step", np.tile(spec.from_unit(unit), (PROBED_STEPS, 1)))
            seen = {
                "picture": _thumbnails([first.frame, last.frame]),
                "proprioception": np.stack([first.state, last.state]),
                "outcome": np.array([last.rewards, last.successes], float),
            }
            found |= {f"the {kind} of {name} (start {index})": x for kind, x in seen.items()}
    return found


def _demos(job: Job, pool: EnvPool) -> Record:
    """Of a user's demos. A resume does not need them, so they may be gone."""
    from subgoal_sac.datasets.demo_sets import open_demos  # This import takes seconds.

    options, found = job.config.demos, {}
    if not (options.path and patterns.split(Path(options.path))[0].exists()):
        return {}
    config = job.config.model_copy(update={"demos": options.model_copy(update={"check": False})})
    with _quiet():
        for each in pool.by_task():
            demos, task = open_demos(config, each), each.settings.name
            found[f"the number of demos of {task}"] = np.array(str(len(demos)))
            for index, source in enumerate(demos.sources):
                name = f"demo {index} of {task}"
                if source.states and not demos.cameras:  # Drawing these again would be slow.
                    found[name] = source.states().rows[[0, -1]]
                    continue
                demo = demos.read(source)
                count = len(demo.frames)
                found[name] = _thumbnails(demo.frames[[0, count // 2, -1]])
                found[f"the length of {name}"] = np.array(str(count))
                if demo.actions is not None:
                    found[f"the actions of {name}"] = demo.actions
    return found


@contextmanager
def _quiet() -> Iterator[None]:
    """Set-up has already said all that there is to say of the demos."""
    logger = logging.getLogger("subgoal_sac")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _thumbnails(frames: Array | list[Array]) -> Array:
    size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    return np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames])


def _kind(key: str) -> str:
    return key.partition(" (start")[0]


def _same(first: Array, second: Array, exactly: bool = False) -> bool:
    if first.shape != second.shape or first.dtype.kind != second.dtype.kind:
        return False
    if exactly or first.dtype.kind == "U":
        return np.array_equal(first, second)
    tolerance = PIXEL_TOLERANCE if first.dtype == np.uint8 else TOLERANCE
    return not (np.abs(first.astype(float) - second) > tolerance).any()
