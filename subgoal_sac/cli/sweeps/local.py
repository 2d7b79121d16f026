"""Runs a sweep on this machine's cores."""

import logging
import os
import signal
import time
from collections.abc import Sequence
from pathlib import Path

import psutil
import submitit

from subgoal_sac.cli.sweeps.states import DUE, status
from subgoal_sac.cli.sweeps.task import Task
from subgoal_sac.config import Job
from subgoal_sac.core import stopping
from subgoal_sac.core.cores import usable_cores

log = logging.getLogger(__name__)

BYTES_PER_RUN = 3 * 10**9
NO_TIME_LIMIT_MIN = 10**7


def run_locally(jobs: Sequence[Job], device: str, at_once: int | None, logs: Path) -> None:
    """A core to each run gives the most steps a second in all."""
    cores = usable_cores(0)
    fitting = max(1, psutil.virtual_memory().available // BYTES_PER_RUN)
    slots = min(len(jobs), at_once or min(cores, fitting))
    executor = submitit.LocalExecutor(logs)
    executor.update_parameters(timeout_min=NO_TIME_LIMIT_MIN, stderr_to_stdout=True)
    gpus = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES")}  # submitit hides them
    # A sweep that was killed leaves its runs going. They take slots, and are resumed if they stop.
    states = [(job, status(job).state) for job in jobs]
    orphans = [job for job, state in states if state == "running"]
    for job in orphans:
        log.info("waiting   %s  (another process is running it)", job.folder)
    waiting = [job for job, state in states if state in DUE]
    running: dict[Path, tuple[Job, submitit.Job[None]]] = {}
    with stopping.deferred():
        while ((waiting or orphans) and not stopping.received) or running:
            if waiting and len(running) + len(orphans) < slots and not stopping.received:
                job = waiting.pop(0)
                share = {"cores": job.config.cores or max(1, cores // slots)}
                job = job.model_copy(update={"config": job.config.model_copy(update=share)})
                submitted = _submit(executor, Task(job, device, logs.parent, gpus))
                running[job.folder] = job, submitted
                log.info("started   %s  (log: %s)", job.folder, submitted.paths.stdout)
                continue
            time.sleep(0.5)
            for job in list(orphans):
                if (state := status(job).state) != "running":
                    orphans.remove(job)
                    log.info("%-9s %s", state, job.folder)
                    if state in DUE:
                        waiting.append(job)
            for job, submitted in list(running.values()):
                if submitted.done():
                    del running[job.folder]
                    log.info("%-9s %s", status(job).state, job.folder)
                elif stopping.received:
                    # The id is that of submitit's controller, which passes the signal on.
                    os.kill(int(submitted.job_id), signal.SIGTERM)
        stopping.check()


def _submit(executor: submitit.LocalExecutor, task: Task) -> submitit.Job[None]:
    # On a signal to the whole group, submitit's controller would kill a run while that saves.
    # It inherits these being ignored; the run installs its own handlers.
    handlers = {n: signal.signal(n, signal.SIG_IGN) for n in (signal.SIGINT, signal.SIGUSR1)}
    try:
        return executor.submit(task)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
