"""A run's `config.yaml` and `eval.csv`, and the rules for carrying a run on."""

import csv
import platform
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from subgoal_sac.config import Config, Job, flatten
from subgoal_sac.config.migration import stored_job
from subgoal_sac.core import storage
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.runs.migrations.evaluations import stored_score

CONFIG = "config.yaml"
SCORES = "eval.csv"
TEACHERS_EPISODES = "teachers_episodes"
CONFIRMED = "confirmed_success_rate"
COLUMNS = (
    "sim_steps",
    "wall_s",
    "episodes",
    "success_rate",
    "final_success_rate",
    "plan_source",
    "generated_share",
    "subgoals_reached",
    "validation_success_rate",
    "base_success_rate",
    "pose_error",
    "refused_share",
    "replans",
    "acted_by",
)
PACKAGES = (
    "subgoal-sac",
    "torch",
    "timm",
    "diffusers",
    "onnxruntime",
    "numpy",
    "mujoco",
    "metaworld",
    "robosuite",
    "hf-libero",
)
# Any other key shapes what a checkpoint holds.
CHANGEABLE = (
    "experiment_name",
    "*_dir",
    "num_train_steps",
    "*_frequency",
    "num_*_episodes",
    "quick_evaluation",
    "save_video",
    "threshold_for_vgen",
    "stop_when_solved",
    "cores",
    "env.python",
    "cudnn_*",
    "embedding.refit_updates",
    "embedding.failure_weight",
    "embedding.input_noise",
    "sac.*_lr",
    "sac.batch_size",
    "sac.compile",
    "sac.discount",
    "sac.n_step",
    "sac.critic_tau",
    "sac.updates_per_step",
    "planner.*",
    "diffusion.*",
    "tracker.*",
    "switch.*",
    "parts.*",
    "practice.steps",
    "practice.early_switch",
    "demos.check",
    "sac.target_entropy",
    "sac.guide_weight",
    "sac.clone_weight",
    "sac.best_share",
    "sac.search",
    "sac.actor_tau",
    "reward_model.timeout_s",
)
# These decide where a run is kept, what it logs and how fast it goes, but not what it learns.
INCIDENTAL = (
    "experiment_name",
    "seed",
    "*_dir",
    "checkpoint_frequency",
    "log_frequency",
    "save_video",
    "quick_evaluation",
    "cores",
    "cudnn_*",
    "sac.compile",
    "demos.check",
    "reward_model.timeout_s",
)
FIXED = "planner.duration", "planner.overshoot", "parts.agent"  # even so


def package_versions() -> dict[str, str]:
    found = (next(iter(metadata.distributions(name=name)), None) for name in PACKAGES)
    return {"python": platform.python_version()} | {d.name: d.version for d in found if d}


def write_config(
    job: Job, encoder: str, precision: str, device: str, demo_corrections: Mapping[str, Any]
) -> None:
    """The file also works as `--config`. Its `run` section is a record, and is not read back."""
    run = job.model_dump(exclude={"config"})
    run |= {"encoder": encoder, "precision": precision, "device": device}
    run["demo_corrections"] = dict(demo_corrections)
    document = {"run": run | {"versions": package_versions()}, **job.config.model_dump()}
    storage.write_text(job.folder / CONFIG, yaml.safe_dump(document, sort_keys=False))


def read_config(folder: Path) -> tuple[Job, str]:
    """The run's settings, and the encoder that it really used."""
    try:
        config = dict(yaml.safe_load((folder / CONFIG).read_bytes()))
        run = config.pop("run")
        flags = {key: run[key] for key in Job.model_fields if key in run}
        return stored_job(flags, config), str(run["encoder"])
    except (yaml.YAMLError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder / CONFIG} is not a run's config: {first_line(error)}") from None


def write_scores(folder: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    storage.write_csv(folder / SCORES, rows, COLUMNS)


def read_scores(folder: Path) -> list[dict[str, str]]:
    with (folder / SCORES).open(newline="", encoding="utf-8-sig") as file:
        return [row for row in csv.DictReader(file) if any(row.values())]


def last_score(folder: Path) -> dict[str, str]:
    return max(read_scores(folder), key=lambda row: float(row["sim_steps"]))


def read_curve(folder: Path) -> list[tuple[float, float, float]]:
    """`sim_steps`, `wall_s` and `success_rate` at each evaluation."""
    path = folder / SCORES
    if not path.exists():
        return []
    try:
        rows = read_scores(folder)
        curve = [
            (float(r["sim_steps"]), float(r["wall_s"]), float(r["success_rate"])) for r in rows
        ]
        for row in rows:
            float(row.get("base_success_rate") or 0)
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise UserError(
            f"Cannot read {path} ({first_line(error)}). It needs commas between its columns, and "
            "numbers under sim_steps, wall_s and success_rate. --resume writes it again."
        ) from None
    if not all(steps >= 0 and seconds >= 0 and 0 <= rate <= 1 for steps, seconds, rate in curve):
        raise UserError(f"{path} has a step, time or success_rate out of range.")
    return sorted(curve)


def is_solved(row: Mapping[str, Any], config: Config) -> bool:
    """Whether an evaluation ends its run early."""
    rate = stored_score(dict(row))[CONFIRMED]
    return row["plan_source"] == "video" and 0 < config.stop_when_solved <= float(rate or 0)


def ended_solved(folder: Path, config: Config) -> bool:
    if not (config.stop_when_solved and read_curve(folder)):
        return False
    return is_solved(read_scores(folder)[-1], config)


def check_resumable(stored: Job, wanted: Job) -> list[str]:
    """Refuses changes that spoil the stored data, and describes the others."""
    changes = {k: f"{k} was {a!r}, now {b!r}" for k, (a, b) in differences(stored, wanted).items()}
    refused = [
        text
        for k, text in changes.items()
        if k in FIXED or not any(fnmatch(k, p) for p in CHANGEABLE)
    ]
    if refused:
        raise UserError(
            f"Cannot resume {wanted.folder}: {'; '.join(refused)}. Its stored data depends on "
            "that. Restore the value, or start a new run with another --experiment_name."
        )
    return list(changes.values())


def check_honoured(stored: Job, wanted: Job, progress: Mapping[str, Any]) -> None:
    """Refuses changes under which the run would only repeat the score that it has."""
    steps, rows, length = progress["sim_steps"], progress["scores"], wanted.config.num_train_steps
    if length < min(steps, stored.config.num_train_steps):
        raise UserError(
            f"{wanted.folder} is already at step {steps}, past num_train_steps={length}. Raise "
            "that, or start a new run with another --experiment_name."
        )
    scored = rows and rows[-1]["sim_steps"] == steps
    if not (scored and (steps >= length or is_solved(rows[-1], wanted.config))):
        return
    free = (*INCIDENTAL, "num_train_steps", "stop_when_solved", "env.python")
    if idle := [k for k in differences(stored, wanted) if not any(fnmatch(k, p) for p in free)]:
        raise UserError(
            f"{wanted.folder} has finished, so changing {', '.join(idle)} would do nothing. Raise "
            "num_train_steps or stop_when_solved, or score it again with `subgoal-sac evaluate`."
        )


def differences(first: Job, second: Job) -> dict[str, tuple[Any, Any]]:
    before, after = _settings(first), _settings(second)
    return {key: (before[key], value) for key, value in after.items() if value != before[key]}


def _settings(job: Job) -> dict[str, Any]:
    return job.model_dump(exclude={"config"}) | flatten(job.config.model_dump())
