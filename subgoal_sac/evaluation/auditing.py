"""Audits a run on disk, with its task's expert or else with held-out demos."""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from subgoal_sac.config import Config
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Demo
from subgoal_sac.core.tasks import FUNCTION_TASK
from subgoal_sac.core.tensor_files import as_arrays
from subgoal_sac.datasets.demo_sets import open_demos
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import audit, audit_trials
from subgoal_sac.models.learned import Models
from subgoal_sac.perception.appearance_filter import Appearance, as_live
from subgoal_sac.runs.devices import prepare
from subgoal_sac.runs.saved_models import read_state


def audit_run(
    folder: Path, name: str | None, count: int, demos: str, device: str
) -> dict[str, Any]:
    state = read_state(folder, best=False)
    job, config = state["job"], state["job"].config
    name, unnamed = name or job.env_name, job.env_name == FUNCTION_TASK
    if name not in job.tasks and not unnamed:
        raise UserError(f"Pass --env_name with one of the run's tasks: {job.env_name}.")
    models = Models.from_state(state["policy"], config, prepare(device, config))
    task = 0 if unnamed else job.tasks.index(name)
    with EnvPool(config.env_settings(name), size=1, cores=1) as pool:
        if pool.spec.has_expert and not demos:
            trials = audit_trials.run_trials(models, task, pool, count)
        else:
            own = state["practice"] and as_arrays(state["practice"]["tasks"][task])
            reader = partial(_read_poses, models, task, own["appearance"]) if own else None
            # A run that labels its demos redraws its keyframes in the live camera's lighting.
            seen = own["frames"] if own else models.tasks[task].clips
            unseen = _held_out(config, demos, pool, count, seen)
            trials = audit_trials.trials_from_demos(models, task, pool, unseen, reader)
    picture = folder / "plots" / "audit.png"
    audit.plot(picture, trials, config.stride)
    return audit.verdict(trials) | {"plot": str(picture)}


def _read_poses(models: Models, task: int, stored: dict[str, Any] | None, frames: Array) -> Array:
    return models.read_poses(task, as_live(frames, Appearance(**stored) if stored else None))


def _held_out(config: Config, path: str, pool: EnvPool, count: int, clips: Array) -> list[Demo]:
    """Goes by the run's own keyframes, since its files may have been copied or added to."""
    changes = {"use_actions": False} | ({"path": str(Path(path).expanduser())} if path else {})
    options = config.demos.model_copy(update=changes)
    demos = open_demos(config.model_copy(update={"demos": options}), pool)
    read = map(demos.read, demos.usable())
    unseen = list(islice((demo for demo in read if not audit.is_among(demo.frames, clips)), count))
    if not unseen:
        raise UserError(
            f"The run has learned from every demo in {options.path}, so they cannot test its "
            "reward. Pass others with --demos."
        )
    return unseen
