"""Copies what TensorBoard is given to Weights & Biases, for users who ask for that."""

import importlib.util
import io
import os
import uuid
from collections.abc import Mapping
from pathlib import Path

from PIL import Image

from subgoal_sac.core import storage
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.naming import shortened
from subgoal_sac.runs import run_files

# Not WANDB_PROJECT, which may be set for other work: nothing is uploaded unasked.
PROJECT_VARIABLE = "SUBGOAL_SAC_WANDB"
STEP = "step"
MAX_NAME_LENGTH = 128  # W&B refuses a longer group


def wandb_project() -> str:
    """The project that the user named, or else nothing."""
    project = os.environ.get(PROJECT_VARIABLE, "")
    if project and not importlib.util.find_spec("wandb"):
        raise UserError(f"{PROJECT_VARIABLE} needs the 'wandb' extra: pip install '.[wandb]'")
    return project


def open_wandb(folder: Path) -> "WandbLog | None":
    return WandbLog(project, folder) if (project := wandb_project()) else None


class WandbLog:
    """The W&B run of a run's or a planner's folder. A resume goes on with the same one."""

    def __init__(self, project: str, folder: Path) -> None:
        import wandb

        name, group, config = folder.name, None, {}
        if (folder / run_files.CONFIG).exists():
            job, _ = run_files.read_config(folder)
            group, seed = shortened(job.experiment_name, MAX_NAME_LENGTH), f"/{job.seed}"
            name = shortened(job.experiment_name, MAX_NAME_LENGTH - len(seed)) + seed
            config = job.model_dump(exclude={"config"}) | job.config.model_dump()
        if not (id_file := folder / "wandb" / "id.txt").exists():
            storage.write_text(id_file, uuid.uuid4().hex)
        try:
            self._run = wandb.init(
                project=project,
                id=id_file.read_text(),
                resume="allow",
                name=name,
                group=group,
                dir=folder,
                config=config,
                reinit="create_new",
                settings=wandb.Settings(console="off"),
            )
        except wandb.Error as error:
            raise UserError(
                f"Cannot log to Weights & Biases: {first_line(error)} "
                f"Set WANDB_MODE=offline, or unset {PROJECT_VARIABLE}."
            ) from None
        # W&B drops what goes back along its own steps, as a resumed run does.
        self._run.define_metric("*", step_metric=STEP)

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        self._run.log({**values, STEP: step})

    def picture(self, tag: str, encoded: io.BytesIO, animated: bool, step: int) -> None:
        """`encoded` is a GIF if `animated`, and else a PNG."""
        import wandb

        encoded.seek(0)
        media = wandb.Video(encoded, format="gif") if animated else wandb.Image(Image.open(encoded))
        self._run.log({tag: media, STEP: step})

    def close(self) -> None:
        self._run.finish()
