"""A run's checkpoints: the newest two in whole, and the best policy."""

import logging
from pathlib import Path
from typing import Any

from subgoal_sac.config import Job
from subgoal_sac.core import storage, tensor_files
from subgoal_sac.core.errors import UserError
from subgoal_sac.runs.migrations.checkpoints import upgraded
from subgoal_sac.runs.packing import packed, unpacked

log = logging.getLogger(__name__)

FORMAT_VERSION = 6
KEPT = 2


class Checkpoints:
    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / "checkpoints"
        self.best = self.folder / "best.pt"

    def paths(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob("step_*.pt"))

    def save(self, job: Job, state: dict[str, Any], sim_steps: int) -> None:
        path = self.folder / f"step_{sim_steps:011d}.pt"
        write(path, job, state)
        for old in self.paths()[:-KEPT]:
            old.unlink()

    def newest(self) -> dict[str, Any] | None:
        """The newest that is whole; None only if there are none at all."""
        paths = self.paths()
        for path in reversed(paths):
            try:
                return read(path)
            except tensor_files.Damaged as error:
                log.warning("%s Falling back to the checkpoint before it.", error)
        if paths:
            raise UserError(
                f"Every checkpoint in {self.folder} is damaged. Restore one from a backup, or "
                "start again under another --experiment_name."
            )
        return None

    def set_aside_after(self, sim_steps: int) -> None:
        """Renames the damaged ones that a resume skipped, so that pruning does not count them."""
        for path in self.paths():
            if path.name > f"step_{sim_steps:011d}.pt":
                path.replace(path.with_suffix(".damaged"))


def write(path: Path, job: Job, state: dict[str, Any]) -> None:
    tensor_files.save(
        {"format_version": FORMAT_VERSION, "job": job.model_dump(), **packed(state)}, path
    )


def read(path: Path) -> dict[str, Any]:
    state = unpacked(tensor_files.load(path))
    if state.get("format_version") not in range(1, FORMAT_VERSION):
        storage.check_format(path, state.get("format_version"), FORMAT_VERSION)
    return upgraded(state, path)
