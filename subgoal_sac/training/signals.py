"""Measures, on an evaluation's episodes, what could be making a run fail."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from subgoal_sac.agents.policy import Policy
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import Array
from subgoal_sac.datasets import likeness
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


def path_signals(policy: Policy, episodes: Sequence[Episode]) -> dict[str, float]:
    """How well the arm keeps to its paths while they move."""
    if not policy.follower:
        return {}
    paths, lags, rushed = policy.plans.paths[episodes[0].task], [], []
    for episode in episodes:
        times = np.arange(min(paths.times[-1], len(episode.actions)) + 1)
        lags += list(np.linalg.norm(policy.follower.status(episode, times)[:, :-1], axis=1))
        arm = policy.follower.actions(episode, times)[
            :, : policy.follower.dynamics.weights.shape[1]
        ]
        rushed += list(np.abs(arm).max(axis=1) > FULL_SPEED)
    return {
        "path_lag": fmean(lags),
        "at_full_speed": fmean(rushed),
        "novelty": float(paths.novelty.max()),
    }


def progress_curves(policy: Policy, task: int, episodes: Sequence[Sequence[Array]]) -> Array:
    """`[episodes, points]`: the learned progress, from features alone, as demos have no poses."""
    reward, curves = policy.rewards[task], []
    for features in episodes[:CURVES]:
        embeddings = reward.embed(keyframes(np.stack(list(features)), CURVE_POINTS))[None]
        passed = reward.tracker.follow(embeddings)
        curves.append(reward.tracker.progress(reward.tracker.distance(embeddings, passed), passed))
    return np.reshape(curves, (-1, CURVE_POINTS))


def films(policy: Policy, episodes: Sequence[Episode]) -> dict[str, Array]:
    arrays = {}
    for index, episode in enumerate(episodes):
        passed, _, distance = policy.follow(episode)
        arrays[f"video{index}"] = media.beside_subgoal(policy, episode)
        arrays[f"plan{index}"] = policy.plans.picture(episode)
        progress = policy.tracker([episode]).progress(distance, passed)
        arrays[f"progress{index}"] = np.stack([np.cumsum([0, *episode.sim_steps]), progress])
    return arrays


def labels(policy: Policy, task: int) -> dict[str, Array]:
    """The demos' paths in the robot's own units, with a gripper as 1 where it closes."""
    if not (policy.follower and (paths := policy.plans.paths.get(task))):
        return {}
    poses = policy.obs_encoder.scale_proprio.in_raw_units(paths.demos)
    poses = np.where(policy.follower.dynamics.arm, poses, paths.demos)
    steered = poses[:, : paths.times[-1] + 1, policy.follower.dynamics.reach > 0]
    return {
        "labels": steered,
        "label_times": paths.times,
        "labelled": policy.plans.tasks[task].clips[:2],
    }
