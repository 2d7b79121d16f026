"""Gives a run's models their generative planners."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.models.learned import Models
from subgoal_sac.video_planner.adapter import fit_adapter
from subgoal_sac.video_planner.drawing import Views
from subgoal_sac.video_planner.learned import LearnedPlanner, fit_planner, planner_from_clips
from subgoal_sac.video_planner.outside import load_planner
from subgoal_sac.video_planner.prior import Prior

# For one task: the paths to learn, if they are not just the demos', and the robot's own videos.
Lessons = tuple[Prior | None, Sequence[Views]]


def with_planners(
    models: Models, device: torch.device, lessons: Sequence[Lessons] = (), sim_steps: int = 0
) -> Models:
    """Models that plan with `planner.source`, or else with networks that are fitted now."""
    config, models = models.config, replace(models, switched=True)
    draws: Sequence[Callable[..., Array]]
    if config.planner.source:
        outside = load_planner(config.planner, config.sample_per_seq, device)
        models = replace(models, outside=outside)
        draws = [partial(outside.plan, text=task.text) for task in models.tasks]
    else:
        planners = [
            _fitted(
                models, index, each, seeds.generator(seeds.Stream.PLANNER, index, sim_steps), device
            )
            for index, each in enumerate(lessons or [(None, [])] * len(models.tasks))
        ]
        models = replace(models, planners=planners)
        draws = [each.generative(config.diffusion).keyframes for each in planners]
    if config.has_waypoints:
        return models
    clips = [task.clips for task in models.tasks]
    return replace(models, adapter=fit_adapter(draws, clips, models.encoder.features))


def _fitted(
    models: Models, index: int, lessons: Lessons, rng: np.random.Generator, device: torch.device
) -> LearnedPlanner:
    config, task, dynamics = models.config, models.tasks[index], models.robot.dynamics
    if not (task.prior and dynamics):
        return planner_from_clips(task.clips, config, rng, device)
    prior, own = lessons
    offset = dynamics.closure(np.zeros(len(dynamics.arm)))
    gain = np.where(dynamics.arm, dynamics.scale, dynamics.closure(np.ones(len(offset))) - offset)
    videos = [each._replace(poses=each.poses * gain + offset) for each in own]
    if not (prior and own):  # Until there are successes, only the demos show the task being done.
        times = task.prior.times
        poses: Array = task.prior.paths[:, times] * np.where(dynamics.arm, gain, 1)
        videos += map(Views, task.clips, poses, task.prior.tracks[:, times])
    before = models.planners[index] if models.planners else None
    opening = np.stack([gain, offset])
    return fit_planner(prior or task.prior, videos, opening, before, config, rng, device)
