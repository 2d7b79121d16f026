"""Starts or resumes a run in its folder."""

import logging
from typing import Any

from subgoal_sac import run_files, storage
from subgoal_sac.config import Job
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.errors import UserError
from subgoal_sac.training import step_limits
from subgoal_sac.training.checkpoints import Checkpoints
from subgoal_sac.training.hardware import prepare

log = logging.getLogger(__name__)


def launch(job: Job, device: str, resume: bool) -> None:
    hardware = prepare(device, job.config)
    with storage.exclusive(job.folder, wait=False):
        job, state = _stored_state(job, resume)
        settings = job.config.env_settings(job.env_name)
        with EnvPool(settings, job.num_envs, hardware.cores) as pool:
            from subgoal_sac.training.trainer import Trainer  # slow; the workers start meanwhile

            trainer = Trainer(job, pool, hardware, state)
            del state
            trainer.train()
    log.info("Finished. The run is in %s", job.folder)


def _stored_state(job: Job, resume: bool) -> tuple[Job, dict[str, Any] | None]:
    checkpoints = Checkpoints(job.folder)
    if not resume and (checkpoints.paths() or (job.folder / run_files.SCORES).exists()):
        raise UserError(
            f"{job.folder} already holds a run. Pass --resume to continue it, or choose another "
            "--experiment_name or --seed."
        )
    state = checkpoints.newest()
    if state:
        job = step_limits.keep_stored(state["job"], job)
        for change in run_files.check_resumable(state["job"], job):
            log.info("Changed: %s", change)
        log.info("Resuming %s from step %d", job.folder, state["progress"]["sim_steps"])
    elif run_files.read_curve(job.folder):
        raise UserError(
            f"{job.folder} has results, but its checkpoints are gone. Restore them, or choose "
            "another --experiment_name."
        )
    elif resume:
        log.info("No checkpoint in %s yet: starting the run from step 0", job.folder)
    return job, state
