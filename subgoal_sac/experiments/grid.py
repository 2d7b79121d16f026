"""The runs of a sweep, and how each stands, as read from its folder."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from subgoal_sac import run_files, storage
from subgoal_sac.config import Job
from subgoal_sac.configs import checked, load_config
from subgoal_sac.errors import UserError

MANIFEST = "sweep.json"
ERROR = "error.txt"
MAX_RUNS = 10_000


def expand(
    name: str,
    tasks: Sequence[str],
    seeds: Sequence[str],
    varied: Mapping[str, Sequence[str]],
    config_path: str | None,
    overrides: Mapping[str, str],
    flags: Mapping[str, Any],
) -> list[Job]:
    """Every task x variant x seed, each checked before any is started."""
    if not 1 <= len(tasks) * len(seeds) * math.prod(map(len, varied.values())) <= MAX_RUNS:
        raise UserError(f"A sweep needs a task and a seed, and at most {MAX_RUNS:,} runs.")
    jobs = {}
    for values in itertools.product(*varied.values()):
        variant = dict(zip(varied, values, strict=True))
        config = load_config(config_path, {**overrides, **variant})
        label = ",".join(f"{key}={quote(value, safe='')}" for key, value in variant.items())
        for task, seed in itertools.product(tasks, seeds):
            place = {"env_name": task, "experiment_name": str(Path(name, task, label))}
            job = checked(Job, {**flags, **place, "seed": seed, "config": config})
            jobs[job.folder] = job
    return list(jobs.values())


def expected_runs(manifest: Path) -> list[Path]:
    try:
        return [manifest.parent / run for run in json.loads(manifest.read_bytes())["runs"]]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{manifest} is damaged. Delete it, and run the sweep again.") from None


def write_manifest(folder: Path, jobs: Sequence[Job]) -> None:
    """Lets a report name the runs that never started."""
    runs = [str(job.folder.relative_to(folder)) for job in jobs]
    storage.write_text(folder / MANIFEST, json.dumps({"runs": runs}, indent=2) + "\n")


def status(job: Job) -> tuple[str, str]:
    """One of new, running, stopped, failed and finished, with a detail."""
    try:
        curve = run_files.read_curve(job.folder)
        started = (job.folder / run_files.CONFIG).exists()
        if started:
            run_files.check_resumable(run_files.read_config(job.folder)[0], job)
    except UserError as error:
        return "failed", str(error)
    steps, _, success = curve[-1] if curve else (0, 0, 0)
    detail = f"success {success:.0%} at step {steps:,.0f}" if curve else ""
    if steps >= job.config.num_train_steps:
        return "finished", detail
    if storage.is_held(job.folder):
        return "running", detail
    if (job.folder / ERROR).exists():
        return "failed", (job.folder / ERROR).read_text().strip().rpartition("\n")[2]
    return ("stopped" if started else "new"), detail
