"""The models of a run on disk."""

from pathlib import Path
from typing import Any

from subgoal_sac.config import Job
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.tensor_files import Damaged
from subgoal_sac.models.learned import Models
from subgoal_sac.runs import checkpoints
from subgoal_sac.runs.devices import prepare


def read_state(folder: Path, best: bool) -> dict[str, Any]:
    """Only a resume may fall back on an older checkpoint, since it does the lost steps again."""
    stored = checkpoints.Checkpoints(folder)
    paths = [path for path in ([stored.best] if best else stored.paths()) if path.exists()]
    if not paths:
        raise UserError(
            f"{folder} has no {'best policy' if best else 'checkpoint'}. Give a run's folder, "
            "such as checkpoints/runs/door-open/0."
        )
    try:
        return checkpoints.read(paths[-1])
    except Damaged as error:
        fixes = ["Restore it from a backup"]
        if not best and stored.best.exists():
            fixes.append(f"pass --best for {stored.best.name}")
        if len(paths) > 1:
            fixes.append(f"delete it to take the older {paths[-2].name}")
        raise UserError(f"{error} {', or '.join(fixes)}.") from None


def load_models(folder: Path, best: bool, device: str) -> tuple[Job, Models, Hardware]:
    return models_of(read_state(folder, best), device)


def models_of(state: dict[str, Any], device: str) -> tuple[Job, Models, Hardware]:
    job: Job = state["job"]
    hardware = prepare(device, job.config)
    return job, Models.from_state(state["policy"], job.config, hardware), hardware
