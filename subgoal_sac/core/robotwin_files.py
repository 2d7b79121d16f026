"""Finds and reads the files of a user's RoboTwin installation, without importing it."""

import os
from pathlib import Path
from typing import Any

from subgoal_sac.core.errors import UserError, first_line, suggest

ROOT_VARIABLE = "ROBOTWIN_ROOT"
STEP_LIMIT = 1000  # RoboTwin's own, for a task that its file leaves out


def root() -> Path:
    folder = Path(os.environ.get(ROOT_VARIABLE, "")).expanduser().resolve()
    if not (folder / "envs/_base_task.py").is_file():
        raise UserError(f"Set {ROOT_VARIABLE} to the folder of your RoboTwin 2.0 installation.")
    return folder


def task_config(name: str) -> Any:
    """Earlier releases keep the configs at the top."""
    folder = root() / "env_cfg/task_config"
    if not folder.is_dir():
        folder = root() / "task_config"
    if not (path := folder / f"{name}.yml").is_file():
        known = [path.stem for path in folder.glob("[!_]*.yml")]
        raise UserError(f"RoboTwin has no config {path}.{suggest(name, known)}")
    return read(path)


def read(path: Path) -> Any:
    import yaml  # every worker imports this module, and most have no use for YAML

    try:
        return yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read RoboTwin's {path}: {first_line(error)}") from None


def step_limit(task: str) -> int:
    """Commands that only read demos need no installation."""
    limits = task_config("_eval_step_limit") if os.environ.get(ROOT_VARIABLE) else {}
    return limits.get(task, STEP_LIMIT)
