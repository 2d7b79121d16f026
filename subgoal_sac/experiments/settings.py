"""Tells whether two runs are of the same experiment."""

from fnmatch import fnmatch
from typing import Any

from subgoal_sac.config import Job, flatten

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


def deciding(job: Job) -> dict[str, Any]:
    """The flags and config keys that decide a run's results, but for its seed and its length."""
    values = job.model_dump(exclude={"config"}) | flatten(job.config.model_dump())
    del values["num_train_steps"]
    return {k: v for k, v in values.items() if not any(fnmatch(k, p) for p in INCIDENTAL)}
