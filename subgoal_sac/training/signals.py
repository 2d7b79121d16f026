"""Measures, on an evaluation's episodes, what could be making a run fail."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.datasets import likeness
from subgoal_sac.models import Models
from subgoal_sac.runs import media
from subgoal_sac.utils.images import FLIPS

COMPARED_FRAMES = 16
LEAST_STARTS = 10  # fewer do not show where objects may be
CURVE_POINTS = 20
CURVES = 20
FULL_SPEED = 0.9


def scene_signals(filmed: Array, episodes: Sequence[Episode]) -> dict[str, float]:
    """How the demos' first frames compare with live ones, through the first camera."""
    own = np.stack([episode.frames[0] for episode in episodes])
    shown, live = (likeness.Firsts(f[:COMPARED_FRAMES, :, : f.shape[1]]) for f in (filmed, own))
    signals = {f"view_match_{turn}": likeness.same_view(shown, turn, live) for turn in FLIPS}
    if len(own) >= LEAST_STARTS and (strange := likeness.strange_objects(shown, live)):
        signals["strange_objects"] = strange
    return signals


def path_signals(models: Models, episodes: Sequence[Episode]) -> dict[str, float]:
    """How well the arm keeps to its plans until the task's end."""
    dynamics, prior = models.robot.dynamics, models.tasks[episodes[0].task].prior
    if not (dynamics and prior):
        return {}
    steps = [
        step
        for episode in episodes
        for step in episode.steps
        if episode.plans[step.plan].waypoints.progress[step.tracking.waypoint] < 1
    ] or episodes[0].steps
    arm = np.stack([step.base[-models.sizes.action :] for step in steps])
    arm = arm[:, : dynamics.weights.shape[1]]
    return {
        "path_lag": fmean(step.tracking.hand for step in steps),
        "at_full_speed": fmean(np.abs(arm).max(axis=1) > FULL_SPEED),
        "novelty": float(prior.uncertainty.max()),
    }


def progress_curves(models: Models, task: int, episodes: Sequence[Sequence[Array]]) -> Array:
    """`[episodes, points]`: the learned progress, from features alone, as demos have no poses."""
    curves = [
        models.rewards[task].track(keyframes(np.stack(list(each)), CURVE_POINTS)[None]).progress
        for each in episodes[:CURVES]
    ]
    return np.reshape(curves, (-1, CURVE_POINTS))


def videos(episodes: Sequence[Episode]) -> dict[str, Array]:
    arrays = {}
    for index, episode in enumerate(episodes):
        progress = [step.tracking.progress for step in episode.steps]
        arrays[f"video{index}"] = media.beside_subgoal(episode)
        arrays[f"plan{index}"] = episode.plans[0].frames
        arrays[f"progress{index}"] = np.stack([np.cumsum([0, *episode.sim_steps]), progress])
    return arrays


def labels(models: Models, task: int) -> dict[str, Array]:
    """The demos' paths in the robot's own units, with a gripper as 1 where it closes."""
    (pose_map, dynamics), prior = models.robot, models.tasks[task].prior
    if not (dynamics and prior):
        return {}
    poses = np.where(dynamics.arm, pose_map.in_raw_units(prior.paths), prior.paths)
    return {
        "labels": poses[:, : prior.end + 1, dynamics.reach > 0],
        "label_times": prior.times,
        "labelled": models.tasks[task].clips[:2],
    }
