"""`train`, for a script or a notebook."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from gymnasium import Env
from gymnasium.vector.utils import CloudpickleWrapper

from subgoal_sac.config import Job
from subgoal_sac.config.loading import checked, load_config
from subgoal_sac.core import tasks
from subgoal_sac.runs import devices, run_files
from subgoal_sac.training.launch import launch
from subgoal_sac.utils import stopping, timing

FUNCTION_TASK = "gym/own"


@dataclass(frozen=True)
class Run:
    folder: Path
    success_rate: float  # at its last evaluation


def train(
    env: str | Callable[[], Env[Any, Any]],
    *,
    demos: str | PathLike[str] | None = None,
    config: Mapping[str, Any] | None = None,
    seed: int = 0,
    experiment_name: str | None = None,
    device: str = "auto",
) -> Run:
    """Trains on a task, or on the envs that a function makes. A repeated call resumes."""
    overrides = {**(config or {}), **({"demos.path": str(demos)} if demos else {})}
    defaults, factory = {}, None
    if callable(env):
        name, factory = FUNCTION_TASK, CloudpickleWrapper(env)
        with closing(env()) as made:
            defaults["episode_length"] = (made.spec and made.spec.max_episode_steps) or 0
    else:
        name = tasks.canonical_names(env)
    flags = {"env_name": name, "experiment_name": experiment_name or name, "seed": seed}
    job = checked(Job, flags | {"config": load_config(None, overrides, defaults)})
    with devices.restored(), stopping.handled(), timing.timed_command():
        launch(job, device, resume=True, factory=factory)
    return Run(job.folder, run_files.read_curve(job.folder)[-1][2])
