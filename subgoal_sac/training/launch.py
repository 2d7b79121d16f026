"""Starts or resumes a run in its folder."""

import logging
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from subgoal_sac.config import Job
from subgoal_sac.config.idle_keys import check_keys_act
from subgoal_sac.config.loading import resumed_job
from subgoal_sac.core import seeds, storage
from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.recording import cache_folder
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.runs import run_files
from subgoal_sac.runs.checkpoints import Checkpoints
from subgoal_sac.runs.devices import find_device, prepare
from subgoal_sac.runs.wandb_log import wandb_project
from subgoal_sac.training import inputs

log = logging.getLogger(__name__)


def launch(
    job: Job,
    device: str,
    resume: bool,
    factory: Callable[[], Any] | None = None,
    typed: Mapping[str, Any] | None = None,
    described: Mapping[str, str] | None = None,
) -> None:
    """A resume keeps the stored settings but for those `typed`; without that, it takes all `job`'s.

    `described` is what `inputs.describe_env` says of the envs that `factory` makes.
    """
    wandb_project()  # a missing extra is reported now, not after warm-up
    find_device(device)  # A wrong device is refused before the folder is made.
    with storage.exclusive(job.folder, wait=False):
        job, state = _stored_state(job, resume, typed)
        if state is None:
            job.config.demos.check_suits(job.env_name)
            if not resume:  # The teacher may have changed, and kept its name.
                shutil.rmtree(job.folder / run_files.TEACHERS_EPISODES, ignore_errors=True)
        check_keys_act(job.config, state["job"].config if state else None)
        hardware = prepare(device, job.config)
        settings = replace(job.config.env_settings(job.env_name), factory=factory)
        with EnvPool(settings, job.num_envs, hardware.cores) as pool:
            with _recording_meanwhile(job, pool.by_task() if state is None else []):
                from subgoal_sac.training.run_state import RunState  # takes seconds
                from subgoal_sac.training.trainer import Trainer

            if state:
                inputs.check(job, pool, described or {})
            trainer = Trainer(RunState(job, pool, hardware, state))
            if not state:
                inputs.record(job, pool, described or {})
            del state
            trainer.train()


@contextmanager
def _recording_meanwhile(job: Job, pools: list[EnvPool]) -> Iterator[None]:
    """Keeps the workers busy with the first demos. It stores nothing, as set-up may yet refuse."""
    demos, enough = job.config.demos, threading.Event()

    def record() -> None:
        if not pools or demos.path:
            return
        pool = pools[0]
        if cache_folder(pool.settings, demos.episodes, Path(demos.cache_dir)).exists():
            return
        starts = [seeds.start(seeds.Stream.DEMO_START, index) for index in range(demos.episodes)]
        while starts and not enough.is_set() and pool.spec.has_expert:
            pool.rehearse(starts[: len(pool.workers)])
            del starts[: len(pool.workers)]

    with ThreadPoolExecutor(1) as thread:
        recording = thread.submit(record)
        try:
            yield
        finally:
            enough.set()
        recording.result()


def _stored_state(
    job: Job, resume: bool, typed: Mapping[str, Any] | None
) -> tuple[Job, dict[str, Any] | None]:
    checkpoints = Checkpoints(job.folder)
    if not resume and (checkpoints.paths() or (job.folder / run_files.SCORES).exists()):
        raise UserError(
            f"{job.folder} already holds a run. Pass --resume to continue it, or choose another "
            "--experiment_name or --seed."
        )
    state = checkpoints.newest()
    if state:
        if typed is not None:
            place = {"experiment_name": job.experiment_name, "seed": job.seed}
            place["save_dir"] = job.config.save_dir  # The folder may have been moved.
            fresh, job = job, resumed_job(state["job"], {**typed, **place})
            if kept := run_files.differences(fresh, job):
                listed = ", ".join(f"{key}={value}" for key, (_, value) in kept.items())
                log.info("Kept from the stored run: %s", listed)
        changes = run_files.check_resumable(state["job"], job)
        run_files.check_honoured(state["job"], job, state["progress"])
        for change in changes:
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
