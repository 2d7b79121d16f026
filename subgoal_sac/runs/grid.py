"""The runs of a sweep: every task, preset, variant and seed."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from subgoal_sac.config import Job
from subgoal_sac.config.loading import checked, load_config
from subgoal_sac.core import storage
from subgoal_sac.core.errors import UserError

MANIFEST = "sweep.json"
MAX_RUNS = 10_000


def expand(
    name: str,
    tasks: Sequence[str],
    seeds: Sequence[str],
    varied: Mapping[str, Sequence[str]],
    presets: Mapping[str, str | None],
    overrides: Mapping[str, str],
    flags: Mapping[str, Any],
) -> list[Job]:
    """Checks each run before any starts. `presets` has config files by their folders' names."""
    if not 1 <= math.prod(map(len, (tasks, seeds, presets, *varied.values()))) <= MAX_RUNS:
        raise UserError(f"A sweep needs a task and a seed, and at most {MAX_RUNS:,} runs.")
    jobs = {}
    for preset, *values in itertools.product(presets, *varied.values()):
        variant = dict(zip(varied, values, strict=True))
        config = load_config(presets[preset], {**overrides, **variant})
        label = ",".join(f"{key}={quote(value, safe='')}" for key, value in variant.items())
        for task, seed in itertools.product(tasks, seeds):
            place = {"env_name": task, "experiment_name": str(Path(name, task, preset, label))}
            job = checked(Job, {**flags, **place, "seed": seed, "config": config})
            jobs[job.folder] = job
    if len(homes := sorted({job.config.save_dir for job in jobs.values()})) > 1:
        raise UserError(
            f"A sweep lives in one save_dir, but its presets have {' and '.join(homes)}. "
            "Pass --config.save_dir."
        )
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
