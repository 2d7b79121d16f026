"""Submits a sweep as a SLURM array that requeues itself."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import submitit

from subgoal_sac.cli.sweeps.task import Task
from subgoal_sac.config import Job
from subgoal_sac.core import stopping, storage
from subgoal_sac.core.errors import UserError

JOB_ID = "slurm_job.txt"
DEFAULTS = {"time": 240, "cpus_per_task": 2, "signal_delay_s": 60, "job_name": "subgoal-sac"}
MAX_TIME_OUTS = 100


def queued(jobs: Sequence[Job]) -> set[Path]:
    """The folders of the runs that SLURM still has in hand."""
    files = [job.folder / JOB_ID for job in jobs if (job.folder / JOB_ID).exists()]
    if not files or not shutil.which("squeue"):
        return set()
    command = ["squeue", "--me", "--noheader", "--array", "--format=%i"]
    listing = subprocess.run(command, capture_output=True, text=True)
    if listing.returncode:
        raise UserError(f"squeue failed: {listing.stderr.strip()}")
    return {file.parent for file in files if file.read_text() in listing.stdout.split()}


def submit(
    jobs: Sequence[Job], device: str, at_once: int | None, logs: Path, options: Mapping[str, str]
) -> None:
    if not shutil.which("sbatch"):
        raise UserError("sbatch is not on PATH. Use a SLURM login node, or --executor=local.")
    parameters: dict[str, Any] = {k: int(v) if v.isdecimal() else v for k, v in options.items()}
    if not isinstance(parameters.get("time", 0), int):
        raise UserError("--slurm=time takes a whole number of minutes.")
    parameters = {**DEFAULTS, "array_parallelism": at_once or len(jobs), **parameters}
    executor = submitit.SlurmExecutor(logs, max_num_timeout=MAX_TIME_OUTS)
    with stopping.deferred():  # an array that is submitted must also be noted
        try:
            executor.update_parameters(
                **parameters, stderr_to_stdout=True, additional_parameters={"requeue": True}
            )
            submitted = executor.submit_array([Task(job, device, logs.parent) for job in jobs])
        except (ValueError, TypeError, submitit.core.utils.FailedJobError) as error:
            raise UserError(f"Cannot submit to SLURM: {error}") from None
        for job, handle in zip(jobs, submitted, strict=True):
            storage.write_text(job.folder / JOB_ID, handle.job_id)
