"""How one task's planner learns from the robot's own episodes: by an evolution strategy."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from subgoal_sac.agents.policy import Policy
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.plans import Event
from subgoal_sac.video_planner.prior import Prior

ATTEMPTS = 48
LEAST_ATTEMPTS = 8
STEP = 1.5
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
class Improvement:
    """Corrections are kept apart from the labels, so that better labels still move the paths."""

    attempts: list[Attempt] = field(default_factory=list)
    fitted: list[Attempt] = field(default_factory=list)  # those that the present paths learned from

    def add(self, episode: Episode, policy: Policy) -> None:
        prior, noise = policy.tasks[episode.task].prior, policy.trajectory_noise(episode)
        config = policy.config
        if not (prior and noise and config.planner.self_improve) or config.planner.source:
            return
        if episode.practising or not (episode.plans and episode.plans[0].generated):
            return
        first = episode.plans[0].waypoints
        keypoints, mode = first.keypoints[0], first.mode
        correction = self._corrections(prior, mode, keypoints[None])[0]
        offsets = noise.offsets(prior.paths.mean(0), prior.progress)
        attempt = Attempt(mode, keypoints, correction, offsets, _score(episode, policy))
        self.attempts = [*self.attempts, attempt][-ATTEMPTS:]

    def refit(self, labelled: Prior) -> Array:
        """The demos' paths, each moved toward the noise that scored above the rest."""
        self.fitted, paths = self.attempts, labelled.paths.copy()
        for mode in np.unique(labelled.modes):
            rows = labelled.modes == mode
            paths[rows] += self._corrections(labelled, mode, labelled.tracks[rows, 0])
        return paths

    def _corrections(self, prior: Prior, mode: int, keypoints: Array) -> Array:
        """`[starts, time, pose]`: Gaussian-process regression on the keypoints at each start."""
        ours = [attempt for attempt in self.fitted if attempt.mode == mode]
        if len(ours) < LEAST_ATTEMPTS:
            return np.zeros((len(keypoints), *prior.paths.shape[1:]))
        _, starts, corrections, noises, scores = map(np.array, zip(*ours, strict=True))
        advantages = (scores - scores.mean()) / max(scores.std(), LEAST_SCORE_SPREAD)
        better = corrections + STEP * advantages[:, None, None] * noises
        centre, variance = prior.tracks[:, 0].mean(0), prior.tracks[:, 0].var(0).sum() + 1

        def kernel(first: Array) -> Array:
            products = np.tensordot(first - centre, starts - centre, ([1, 2], [1, 2]))
            return SHARED_VARIANCE + PER_START_VARIANCE * products / variance

        weights = np.linalg.solve(kernel(starts) + np.eye(len(starts)), kernel(keypoints).T)
        return np.tensordot(weights.T, better, 1)

    def state(self) -> dict[str, list[list[object]]]:
        return {name: [list(each) for each in rows] for name, rows in vars(self).items()}

    @classmethod
    def from_state(cls, state: dict[str, list[list[object]]]) -> "Improvement":
        return cls(**{name: list(map(Attempt._make, rows)) for name, rows in state.items()})


def _score(episode: Episode, policy: Policy) -> float:
    """Success and progress, weighted as the reward has them. A second try counts for less."""
    weights, solved = policy.config.reward, episode.solved and policy.config.use_success_flag
    progress = max(step.tracking.progress for step in episode.steps)
    earned = weights.success * solved / (1 + episode.count(Event.STRAYED))
    return (earned + weights.progress * progress) / (weights.success + weights.progress or 1)
