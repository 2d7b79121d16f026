"""Plans from any moment of an episode: a demo's keyframes moved to the objects, or a sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array, smoothed
from subgoal_sac.core.plans import Plan, Situation, Waypoints
from subgoal_sac.video_planner.decoder import decode
from subgoal_sac.video_planner.diffusion import HORIZON, SubgoalDiffusion
from subgoal_sac.video_planner.prior import Place, Prior

# Set by hand, on validation starts of the tasks that the method was tuned on.
ON_PATH = 0.7  # agent steps; a hand that is nearer needs no approach
BACKING_UP = 2.0  # waypoints for each agent step off the path, so that it is joined before a grasp
TRAVEL_SPEED = 1.0  # agent steps in a waypoint
REJOINING = 8  # waypoints over which a hand in contact returns to the path
FADING = 4  # the last waypoints of a sample, in which it returns to the prior
FOLLOWED = 2  # waypoints of a sample that has no prior, before the next is drawn
USUAL_MISS = 0.8  # the quantile of the demos' leave-one-out errors that sets the tolerance


class Sampling(NamedTuple):
    model: SubgoalDiffusion
    steps: int
    temperature: float


@dataclass(frozen=True)
class SubgoalPlanner:
    prior: Prior
    clips: Array  # [demos, keyframes, height, width, 3]
    features: Array  # [demos, keyframes, dim]
    encode: Callable[[Array], Array]  # frames to features
    sampling: Sampling | None  # from the switch on

    def plan(self, situation: Situation, rng: np.random.Generator) -> Plan:
        if self.sampling and not self.sampling.model.has_prior:
            return self._drawn(situation, *self._short(situation, self.sampling, rng))
        place = self._backed_up(situation, self.prior.locate(situation, rng))
        states = place.fit.predict(place.inputs)
        if self.sampling:
            fading = ((HORIZON - np.arange(HORIZON)) / (FADING + 1)).clip(max=1)[:, None]
            sample = fading * self._sample(situation, place.keypoints, self.sampling, rng)
            states[1 : HORIZON + 1] += sample[: len(states) - 1]
            return self._drawn(situation, *self._joined(situation, place, states))
        demo, (waypoints, times) = self._nearest_demo(place), self._joined(situation, place, states)
        return Plan(self.clips[demo], self.features[demo], times, waypoints, generated=False)

    def _backed_up(self, situation: Situation, place: Place) -> Place:
        distance, contact = self.prior.distance(place.gap), self.prior.contact
        if distance < ON_PATH or contact[place.time]:
            return place
        free_since = np.flatnonzero(np.r_[True, contact[: place.time]])[-1]
        time = max(place.time - round(BACKING_UP * distance), int(free_since))
        return self.prior.place(situation, place.mode, time)

    def _nearest_demo(self, place: Place) -> int:
        """The demo whose objects call for the most similar path."""
        scale, fit = self.prior.scale, place.fit
        offsets = fit.inputs - (place.inputs - fit.centre)
        changes = np.tensordot(offsets, fit.weights[..., : len(scale)] * scale, 1)
        return int(fit.rows[np.square(changes).sum((1, 2)).argmin()])

    def _sample(
        self, situation: Situation, keypoints: Array, sampling: Sampling, rng: np.random.Generator
    ) -> Array:
        given = self.prior.condition(situation.pose, situation.velocity, keypoints)
        sample = sampling.model.sample(given, sampling.steps, sampling.temperature, rng)
        frame = self.prior.object_frame
        return sample @ np.linalg.inv(frame.turn(keypoints)) if frame else sample

    def _joined(self, situation: Situation, place: Place, states: Array) -> tuple[Waypoints, Array]:
        """Waypoints that lead from the hand's pose onto `states`, and the keyframes' times."""
        prior, size = self.prior, len(self.prior.scale)
        gap = (situation.pose - states[0, :size]) * (prior.scale > 0)
        lead = int(prior.distance(gap) / TRAVEL_SPEED) * (not prior.contact[place.time])
        rows = np.arange(-lead, len(states)).clip(0)
        steps = lead or REJOINING * prior.contact[place.time]
        left = (1 - np.arange(len(rows)) / steps).clip(0) if steps else np.zeros(len(rows))
        poses = states[rows, :size] + left[:, None] * gap
        keypoints = place.keypoints + states[rows, size:].reshape(len(rows), -1, 2)
        tolerance, progress = usual_miss(prior, place)[rows], prior.progress[place.time + rows]
        waypoints = Waypoints(poses, keypoints, tolerance, progress, place.mode)
        return waypoints, np.where(prior.times > place.time, prior.times - place.time + lead, 0)

    def _short(
        self, situation: Situation, sampling: Sampling, rng: np.random.Generator
    ) -> tuple[Waypoints, Array]:
        """Where no regression foretells the path, a sample is all, and it is soon drawn again."""
        prior, size = self.prior, len(self.prior.scale)
        usual = prior.tracks[:, 0].mean(0) if situation.expected is None else situation.expected
        keypoints = np.where(situation.visible[:, None], situation.keypoints, usual)
        sample = self._sample(situation, keypoints, sampling, rng)
        states = np.r_[sample[:1] * np.r_[prior.scale == 0, 0 * keypoints.ravel()], sample]
        waypoints = Waypoints(
            situation.pose * (prior.scale > 0) + states[:, :size],
            keypoints + states[:, size:].reshape(len(states), -1, 2),
            np.full((len(states), len(keypoints)), np.inf),
            ((prior.nearest_time(keypoints) + np.arange(len(states))) / prior.end).clip(max=1),
            expires=FOLLOWED,
        )
        return waypoints, np.linspace(0, HORIZON, len(prior.times)).round().astype(int)

    def _drawn(self, situation: Situation, waypoints: Waypoints, times: Array) -> Plan:
        """Keyframes that have been passed show the present frame."""
        moments, rows = np.unique(times, return_inverse=True)
        frames = [
            decode(self.prior, self.clips, waypoints.poses[time], waypoints.keypoints[time])
            for time in moments[1:]
        ]
        drawn = np.stack([situation.frame, *frames])
        return Plan(drawn[rows], self.encode(drawn)[rows], times, waypoints, generated=True)


def usual_miss(prior: Prior, place: Place) -> Array:
    """`[time, keypoints]`: how far the demos' own keypoints stray from what the prior foretells."""
    missed = place.fit.residuals[..., len(prior.scale) :]
    lengths = np.linalg.norm(missed.reshape(*missed.shape[:2], -1, 2), axis=-1)
    usual = np.quantile(lengths, USUAL_MISS, axis=0)
    return np.maximum(usual, smoothed(usual, 2))
