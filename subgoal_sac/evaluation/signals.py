"""Measures, on an evaluation's episodes, what could be making a run fail.

- `view_match_FLIP`: how well the demos' still edges match the live camera's, after each flip.
- `start_coverage`: the spread of the demos' first keypoints, as a share of the live ones'.
- `strange_objects`: how unlike the live ones the demos' objects are.
- `keypoints`: how many have found an object.
- `path_error`, `path_spread`: how far a held-out demo's path is from the planner's prediction,
  and from the mean path, in agent steps.
- `ending/*`: the share of the failures that the tracker saw end in each way.
- `at_full_speed`, `path_lag`, `demo_frames`: the share of steps at the arm's limit, its distance
  from its path in agent steps, and a demo's frames of motion.
- `predictive_uncertainty`: that of the demos' least familiar pose, from 0 to 1.
- `progress_of_*`: the learned progress at the ends of the demos, failures and successes.
- `subgoals_in_failures`: the share of the plan that failures pass.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode, Step
from subgoal_sac.core.images import FLIPS
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.plans import Event
from subgoal_sac.datasets import likeness
from subgoal_sac.models.assembly import TaskModel
from subgoal_sac.models.learned import Models
from subgoal_sac.runs import media
from subgoal_sac.runs.evidence import FilmedEpisode

COMPARED_FRAMES = 16
LEAST_STARTS = 10  # fewer do not show where objects may be
CURVE_POINTS = 20
CURVES = 20
FULL_SPEED = 0.9
ON_PLAN = 0.6  # agent steps from a waypoint
JITTER = 2.0  # percent of the frame's height, by which keypoints differ at one start
AT_REST = 0.25  # agent steps of motion in one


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
    arm = np.stack([action for episode in episodes for action in episode.actions])
    arm = arm[:, : dynamics.weights.shape[1]]
    return {
        "path_lag": fmean(step.tracking.hand for step in steps),
        "at_full_speed": fmean(np.abs(arm).max(axis=1) > FULL_SPEED),
        "predictive_uncertainty": float(prior.uncertainty.max()),
    }


def planner_signals(task: TaskModel, episodes: Sequence[Episode]) -> dict[str, float]:
    """Whether the keypoints tell the planner what it needs, from these episodes' starts."""
    if not (task.detector and (prior := task.prior)):
        return {}
    signals = {}
    if not prior.object_frame:  # Plans in an object's frame make no use of the regression.
        fit, size = prior.fit(0, True), len(prior.scale)
        missed, spread = (
            np.linalg.norm(each[:, prior.times, :size] * prior.scale, axis=2).mean(0)
            for each in (fit.residuals, prior.paths - fit.mean[:, :size])
        )
        signals = {"path_error": float(missed.max()), "path_spread": float(spread[missed.argmax()])}
    signals["keypoints"] = float((found := task.detector.on_objects).sum())
    if found.any() and len(episodes) >= LEAST_STARTS:
        live = np.stack([episode.steps[0].tracking.keypoints for episode in episodes])
        # Quartiles, since a keypoint that is hidden at some starts may be anywhere there.
        shown, own = (
            np.diff(np.quantile(each[:, found], [0.25, 0.75], axis=0), axis=0).sum()
            for each in (prior.tracks[:, 0], live)
        )
        signals["start_coverage"] = float(min((shown + JITTER) / (own + JITTER), 1))
    return signals


def ending_signals(task: TaskModel, failures: Sequence[Episode]) -> dict[str, float]:
    """The share of the failures that end in each way."""
    if not task.prior:
        return {}
    endings = Counter(_ending(episode, task.prior.scale) for episode in failures)
    return {f"ending/{name}": count / len(failures) for name, count in endings.items()}


def _ending(episode: Episode, scale: Array) -> str:
    """By the tracker's own account."""
    before, last = episode.steps[-2:]
    on_plan = last.tracking.hand < ON_PLAN
    at_rest = np.linalg.norm((last.pose - before.pose) * scale) < AT_REST
    if episode.terminated:
        return "terminated"
    if on_plan and episode.plans[-1].waypoints.progress[last.tracking.waypoint] == 1:
        return "finished"
    if episode.count(Event.STRAYED):
        return "strayed"
    return "stalled" if at_rest and not on_plan else "out_of_time"


def progress_curves(models: Models, task: int, episodes: Sequence[Sequence[Array]]) -> Array:
    """`[episodes, points]`: the learned progress, from features alone, as demos have no poses."""
    curves = [
        models.rewards[task].track(keyframes(np.stack(list(each)), CURVE_POINTS)[None]).progress
        for each in episodes[:CURVES]
    ]
    return np.reshape(curves, (-1, CURVE_POINTS))


def rollout(episode: Episode, task: TaskModel) -> FilmedEpisode:
    steps, plans = episode.steps, episode.plans
    followed = [
        before if step.event.needs_plan else step
        for before, step in zip([steps[0], *steps], steps, strict=False)
    ]
    expected = [plans[s.plan].waypoints.keypoints[s.tracking.waypoint] for s in followed]
    wanted = [plans[s.plan].waypoints.keypoints[plans[s.plan].times[s.subgoal]] for s in steps]
    return FilmedEpisode(
        video=media.beside_subgoal(episode),
        plan=plans[0].frames,
        progress=np.stack(
            [np.cumsum([0, *episode.sim_steps]), [step.tracking.progress for step in steps]]
        ),
        subgoals=np.array([step.subgoal for step in steps]),
        events=np.array([step.event.value for step in steps]),
        seen=np.stack([_seen(step) for step in steps]),
        expected=_on_objects(np.stack(expected), task),
        wanted=_on_objects(np.stack(wanted), task),
    )


def keypoints(task: TaskModel, episodes: Sequence[Episode]) -> dict[str, Array]:
    """On the demos' keyframes, and at the start of each episode."""
    if not (task.prior and task.detector):
        return {}
    return {
        "demo_keypoints": _on_objects(task.prior.tracks[:, task.prior.times], task),
        "start_keypoints": np.stack([_seen(episode.steps[0]) for episode in episodes]),
        "start_solved": np.array([episode.solved for episode in episodes]),
    }


def _seen(step: Step) -> Array:
    return np.where(step.tracking.visible[:, None], step.tracking.keypoints, np.nan)


def _on_objects(keypoints: Array, task: TaskModel) -> Array:
    if not task.detector:
        return keypoints
    return np.where(task.detector.on_objects[:, None], keypoints, np.nan)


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
