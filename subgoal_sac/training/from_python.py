"""`train`, for a script or a notebook."""

import json
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium

from subgoal_sac.config import Job
from subgoal_sac.config.loading import checked, load_config, typed_keys
from subgoal_sac.core import console, stopping, tasks, timing
from subgoal_sac.envs.factory import Factory
from subgoal_sac.runs import devices, run_files
from subgoal_sac.training.inputs import describe_env
from subgoal_sac.training.launch import launch

TIME_LIMIT = "_max_episode_steps"


@dataclass(frozen=True)
class Run:
    folder: Path
    success_rate: float  # at its last evaluation


def train(
    env: str | Callable[[], gymnasium.Env[Any, Any]],
    *,
    demos: str | PathLike[str] | None = None,
    config: Mapping[str, Any] | None = None,
    seed: int = 0,
    experiment_name: str | None = None,
    device: str = "auto",
    init_from: str | PathLike[str] = "",
) -> Run:
    """Trains on a task, or on the envs that a function makes. A repeated call resumes."""
    overrides = {**(config or {}), **({"demos.path": str(demos)} if demos else {})}
    given = load_config(None, overrides)
    name = tasks.FUNCTION_TASK if callable(env) else tasks.canonical_names(env)
    function, defaults, factory = env if callable(env) else None, {}, None
    if (env_id := name.removeprefix("gym/")) in gymnasium.registry:  # perhaps in this process alone
        options = {"render_mode": "rgb_array"} | json.loads(given.env.kwargs)
        if given.episode_length:
            options["max_episode_steps"] = given.episode_length
        function = partial(gymnasium.make, env_id, **options)
    described: dict[str, str] = {}
    if function:
        with closing(function()) as made:
            spec, described = made.spec, describe_env(made)
            # A `TimeLimit` round an env that was not made by name is in no spec.
            limit = made.has_wrapper_attr(TIME_LIMIT) and made.get_wrapper_attr(TIME_LIMIT)
        defaults["episode_length"] = (spec and spec.max_episode_steps) or limit or tasks.STEP_LIMIT
        factory = Factory(function, spec.id if spec else "", same_python=not given.env.python)
    flags = {"env_name": name, "experiment_name": experiment_name or name, "seed": seed}
    flags["init_from"] = str(init_from)
    job = checked(Job, flags | {"config": load_config(None, overrides, defaults)})
    typed = typed_keys(None, overrides) | {"env_name": name}
    typed |= {"init_from": job.init_from} if init_from else {}
    with devices.restored(), stopping.handled(), timing.timed_command(), console.messages(True):
        launch(job, device, resume=True, factory=factory, typed=typed, described=described)
    return Run(job.folder, run_files.read_curve(job.folder)[-1][2])
