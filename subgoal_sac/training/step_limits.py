"""Runs that began when every task outside LIBERO had one step limit."""

from subgoal_sac import tasks
from subgoal_sac.config import Job


def keep_stored(stored: Job, wanted: Job) -> Job:
    """Such a run goes on with its own limit, and not with its task's present default."""
    limits = stored.config.episode_length, wanted.config.episode_length
    if limits != (tasks.STEP_LIMIT, max(map(tasks.step_limit, wanted.tasks))):
        return wanted
    config = wanted.config.model_copy(update={"episode_length": tasks.STEP_LIMIT})
    return wanted.model_copy(update={"config": config})
