"""How one task's planner learns from the robot's own episodes: by an evolution strategy."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.control.exploration import TrajectoryNoise
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.plans import Event
from subgoal_sac.core.regression import kernel_inverse
from subgoal_sac.evaluation.scores import solved_by
from subgoal_sac.models import Models
from subgoal_sac.training import path_ending
from subgoal_sac.video_planner import end_search
from subgoal_sac.video_planner.prior import Prior

# Set by hand, on validation starts of the tasks that the method was tuned on.
ATTEMPTS = 48
LEAST_ATTEMPTS = 8
LEAST_SCORE_SPREAD = 0.3
# Prior variances of a correction, relative to that of the exploration noise:
SHARED_VARIANCE = 1.0
PER_START_VARIANCE = 0.2


class Attempt(NamedTuple):
    mode: int
    keypoints: Array  # at its start
    correction: Array  # [time, pose] by which its path differed from the labels'
    noise: Array  # what exploration added to that
    score: float  # from 0 to 1


@dataclass
class PathSearch:
    """Corrections are kept apart from the labels, so that better labels still move the paths."""

    attempts: list[Attempt] = field(default_factory=list)
    fitted: list[Attempt] = field(default_factory=list)  # those that the present paths learned from
    gains: Array | None = None  # [time] of going on to each waypoint, summed over episodes
    sweeps: list[int] = field(default_factory=list)  # what each search at a plan's end gained

    def add(self, episode: Episode, models: Models) -> None:
        prior, noise = models.tasks[episode.task].prior, trajectory_noise(models, episode)
        config = models.config
        if not (prior and noise and config.planner.self_improve) or config.planner.source:
            return
        if config.use_success_flag and episode.plans and not config.plans_from_frames:
            self._add_ending(episode, prior)
        if episode.collecting or not (episode.plans and episode.plans[0].generated):
            return
        first = episode.plans[0].waypoints
        keypoints, mode = first.keypoints[0], first.mode
        correction = self._corrections(prior, mode, keypoints[None], config)[0]
        offsets = noise.offsets(prior.paths.mean(0), prior.progress)
        attempt = Attempt(mode, keypoints, correction, offsets, episode_score(episode, models))
        self.attempts = [*self.attempts, attempt][-ATTEMPTS:]

    def refit(self, labelled: Prior, config: Config) -> Prior:
        """With each demo's path moved toward the noise that scored above the rest."""
        paths = labelled.paths.copy()
        self.fitted = self.attempts
        for mode in np.unique(labelled.modes):
            rows = labelled.modes == mode
            paths[rows] += self._corrections(labelled, mode, labelled.tracks[rows, 0], config)
        if self.gains is not None:
            end = path_ending.best_end(self.gains)
            paths[:, end:] = paths[:, end, None]
        wanted = path_ending.worth_sweeping(self.sweeps)
        sweep = end_search.doubtful_direction(labelled) if wanted else None
        return replace(labelled, paths=paths, sweep=sweep)

    def _add_ending(self, episode: Episode, prior: Prior) -> None:
        last, length = episode.plans[-1].waypoints, prior.paths.shape[1]
        if last.expires:  # A short plan is not on the demos' timeline.
            return
        found = path_ending.gains(episode, length + last.swept, prior.end)
        self.gains = found[:length] + (0 if self.gains is None else self.gains)
        # While labels are still guesses, an episode fails long before its sweep.
        if not episode.collecting and (gain := path_ending.sweep_gain(episode)) is not None:
            self.sweeps.append(gain)

    def _corrections(self, prior: Prior, mode: int, keypoints: Array, config: Config) -> Array:
        """`[starts, time, pose]`: Gaussian-process regression on the keypoints at each start."""
        ours = [attempt for attempt in self.fitted if attempt.mode == mode]
        if len(ours) < LEAST_ATTEMPTS:
            return np.zeros((len(keypoints), *prior.paths.shape[1:]))
        _, starts, corrections, noises, scores = map(np.array, zip(*ours, strict=True))
        advantages = (scores - scores.mean()) / max(scores.std(), LEAST_SCORE_SPREAD)
        better = corrections + config.planner.step_size * advantages[:, None, None] * noises
        centre, variance = prior.tracks[:, 0].mean(0), prior.tracks[:, 0].var(0).sum() + 1

        def kernel(first: Array) -> Array:
            products = np.tensordot(first - centre, starts - centre, ([1, 2], [1, 2]))
            return SHARED_VARIANCE + PER_START_VARIANCE * products / variance

        weights = kernel(keypoints) @ kernel_inverse(kernel(starts), 1)
        return np.tensordot(weights, better, 1)

    def state(self) -> dict[str, Any]:
        rows = {name: list(map(list, vars(self)[name])) for name in ("attempts", "fitted")}
        return rows | {"gains": self.gains, "sweeps": self.sweeps}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "PathSearch":
        attempts, fitted = (list(map(Attempt._make, state[k])) for k in ("attempts", "fitted"))
        return cls(attempts, fitted, state["gains"], state.get("sweeps", []))


def trajectory_noise(models: Models, episode: Episode) -> TrajectoryNoise | None:
    """The exploration of a training episode, in a run that follows waypoints."""
    dynamics, prior = models.robot.dynamics, models.tasks[episode.task].prior
    if not (dynamics and prior and episode.explores):
        return None
    uncertainty, options = prior.uncertainty[: prior.end + 1], models.config.practice
    scatter = prior.scatter[:, : prior.end + 1] if prior.picture is None else None
    sizes = options.noise, options.search
    return TrajectoryNoise(dynamics, uncertainty, *sizes, episode.collecting, episode.key, scatter)


def episode_score(episode: Episode, models: Models) -> float:
    """Success and progress, weighted as the reward has them. A second try counts for less."""
    weights, solved = models.config.reward, solved_by(models.config)(episode)
    progress = max(step.tracking.progress for step in episode.steps)
    earned = weights.success * solved / (1 + episode.count(Event.STRAYED))
    return (earned + weights.progress * progress) / (weights.success + weights.progress or 1)
