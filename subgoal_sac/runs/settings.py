"""Tells whether two runs are of the same experiment."""

from fnmatch import fnmatch
from typing import Any

from subgoal_sac.config import Job, flatten
from subgoal_sac.runs.run_files import INCIDENTAL


def deciding(job: Job) -> dict[str, Any]:
    """The flags and config keys that decide a run's results, but for its seed and its length."""
    values = job.model_dump(exclude={"config"}) | flatten(job.config.model_dump())
    del values["num_train_steps"]
    return {k: v for k, v in values.items() if not any(fnmatch(k, p) for p in INCIDENTAL)}
