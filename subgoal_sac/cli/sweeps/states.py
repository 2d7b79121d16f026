"""How a run of a sweep stands, as read from its folder."""

import faulthandler
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from subgoal_sac.config import Job
from subgoal_sac.core import storage
from subgoal_sac.core.errors import UserError
from subgoal_sac.runs import run_files
from subgoal_sac.runs.settings import deciding

ERROR = "error.txt"
ATTEMPT = ".attempt"  # held from the start of a run's process, long before the run's folder is
CRASH = Path(ATTEMPT, "crash.txt")
DUE = ("new", "stopped", "failed")


class Status(NamedTuple):
    state: str  # one of DUE, or queued, running, changed or finished
    detail: str = ""


@contextmanager
def attempt(folder: Path) -> Iterator[None]:
    """Marks a run as going. A process that dies in here leaves the mark, with any stack dump."""
    with storage.exclusive(folder / ATTEMPT, wait=False), (folder / CRASH).open("w") as dump:
        (folder / ERROR).unlink(missing_ok=True)
        faulthandler.enable(dump)
        try:
            yield
        finally:
            faulthandler.disable()
            (folder / CRASH).unlink()


def status(job: Job) -> Status:
    folder = job.folder
    try:
        curve = run_files.read_curve(folder)
        stored = run_files.read_config(folder)[0] if (folder / run_files.CONFIG).exists() else None
    except UserError as error:
        return Status("failed", str(error))
    steps, _, success = curve[-1] if curve else (0, 0, 0)
    if stored and (changes := _changes(stored, job, steps)):
        return Status("changed", "; ".join(changes))
    detail = f"success {success:.0%} at step {steps:,.0f}" if curve else ""
    if steps >= job.config.num_train_steps or run_files.ended_solved(folder, job.config):
        return Status("finished", detail)
    if storage.is_held(folder / ATTEMPT) or storage.is_held(folder):
        return Status("running", detail)
    if (folder / ERROR).exists():
        return Status("failed", (folder / ERROR).read_text().strip().rpartition("\n")[2])
    if (folder / CRASH).exists():
        return Status("failed", _cause_of_death(folder / CRASH))
    return Status("stopped" if stored else "new", detail)


def _changes(stored: Job, wanted: Job, steps: float) -> list[str]:
    """What makes the stored run, which is at `steps`, no answer to the wanted one."""
    before, after = deciding(stored), deciding(wanted)
    old, new = stored.config.num_train_steps, wanted.config.num_train_steps
    if new < old and new <= steps:  # a run can be made longer, but not shorter than it is
        before["num_train_steps"], after["num_train_steps"] = old, new
    return [f"{k} was {before[k]!r}, now {v!r}" for k, v in after.items() if v != before[k]]


def _cause_of_death(dump: Path) -> str:
    if fault := dump.read_text().partition("\n")[0].removeprefix("Fatal Python error: "):
        return f"crashed ({fault}); the stack is in {dump}"
    return "killed with no chance to save: out of memory, kill -9, a hang-up or a reboot"
