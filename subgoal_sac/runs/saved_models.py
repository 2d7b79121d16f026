"""The models of a run on disk."""

from pathlib import Path
from typing import Any

from subgoal_sac.config import Job
from subgoal_sac.core.errors import UserError
from subgoal_sac.models import Models
from subgoal_sac.runs import checkpoints
from subgoal_sac.runs.devices import prepare
from subgoal_sac.utils.hardware import Hardware


def read_state(folder: Path, best: bool) -> dict[str, Any]:
    stored = checkpoints.Checkpoints(folder)
    if best:
        state = checkpoints.read(stored.best) if stored.best.exists() else None
    else:
        state = stored.newest()
    if state is None:
        raise UserError(
            f"{folder} has no {'best policy' if best else 'checkpoint'}. Give a run's folder, "
            "such as checkpoints/runs/door-open/0."
        )
    return state


def load_models(folder: Path, best: bool, device: str) -> tuple[Job, Models, Hardware]:
    state = read_state(folder, best)
    job: Job = state["job"]
    hardware = prepare(device, job.config)
    return job, Models.from_state(state["policy"], job.config, hardware), hardware
