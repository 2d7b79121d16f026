"""`demos.use_poses`: takes the demos' recorded proprioception as their labels, or says why not."""

import logging

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.demo_sets import DemoSet
from subgoal_sac.datasets.demos import STARTS
from subgoal_sac.datasets.pose_check import check_candidates
from subgoal_sac.datasets.recorded_poses import STATES, find_candidates
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.models.learned import Models
from subgoal_sac.training.task_demos import TaskDemos

log = logging.getLogger(__name__)

TEACHERS = "the teacher's own episodes"


def check_request(config: Config, by_teacher: bool) -> None:
    """`by_teacher` is whether the demos are its successes."""
    if config.demos.use_poses is not True:
        return
    if not (config.demos.path or by_teacher):
        raise UserError(
            "demos.use_poses=true needs demos.path: the demos that a run records stay videos."
        )
    if not config.has_waypoints:
        raise UserError(
            f"With base_policy={config.base_policy}, this run labels no demos, so "
            "demos.use_poses=true would do nothing. Leave it out, or set base_policy=follow."
        )


def gather(config: Config, demo_set: DemoSet, pool: EnvPool) -> dict[str, Array]:
    """The candidates. It takes no step, so a set without any is refused before warm-up."""
    if not (config.demos.use_poses and config.has_waypoints):
        return {}
    if not config.demos.path:
        pairs = zip(demo_set.demos.sources, demo_set.times_to_label, strict=True)
        poses = (source.low_dim()[times] for source, times in pairs if source.low_dim)
        return {} if pool.spec.has_expert else {TEACHERS: np.stack([*poses])}
    found = find_candidates(demo_set.demos.sources, demo_set.times_to_label, pool)
    if not found.readings:
        _do_without(config, found.lack)
    return found.readings


def choose(
    candidates: dict[str, Array], models: Models, index: int, task: TaskDemos, pool: EnvPool
) -> Array | None:
    """Poses `[demos, frames, pose]`. The labeller must have learned from warm-up."""
    if not candidates:
        return None
    name = TEACHERS if TEACHERS in candidates else STATES  # The live robot has measured those.
    if name not in candidates:
        keys = (seeds.start(seeds.Stream.DEMO_START, number) for number in range(STARTS))
        starts = np.stack([pool.first_proprio(key) for key in keys])
        seen = np.stack(task.labels(models, index))
        promised = models.config.demos.use_poses is True
        name, fault = check_candidates(candidates, starts, seen, models.robot, promised)
        if fault:
            reason = f"no array is the live robot's pose. The nearest, {name}, {fault}"
            _do_without(models.config, reason)
            return None
    log.info("The demos' poses are taken from %s (demos.use_poses).", name)
    return models.robot.pose_map(candidates[name]).astype(float)


def _do_without(config: Config, reason: str) -> None:
    reason = reason.rstrip(".")
    if config.demos.use_poses is True:
        raise UserError(
            f"demos.use_poses=true, but {reason}. Store the readings in the live robot's units and "
            "frame, or leave that key out to label the demos from video."
        )
    log.info("The demos are labelled from video: %s.", reason)
