"""Plans before the switch: a demo's keyframes, and its path moved to where the objects are."""

from dataclasses import dataclass

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Plan, Situation, Waypoints
from subgoal_sac.video_planner.prior import Place, Prior

# Set by hand, on validation starts of the tasks that the method was tuned on.
ON_PATH = 0.7  # agent steps; a hand that is nearer needs no approach
BACKING_UP = 2.0  # waypoints for each agent step off the path, so that it is joined before a grasp
REJOINING = 8  # waypoints over which a hand in contact returns to the path


@dataclass(frozen=True)
class DemoPlanner:
    prior: Prior
    clips: Array  # [demos, keyframes, height, width, 3]
    features: Array  # [demos, keyframes, dim]

    def plan(self, situation: Situation, rng: np.random.Generator) -> Plan:
        prior, place = self.prior, resumed_at(self.prior, situation)
        demo = self._nearest_demo(situation, place)
        poses, keypoints, moments = moved_path(prior, situation, place, demo)
        tolerance = prior.usual_miss(place.time)[moments - place.time]
        waypoints = Waypoints(poses, keypoints, tolerance, prior.progress[moments])
        times = np.searchsorted(moments, prior.times)
        return Plan(self.clips[demo], self.features[demo], times, waypoints, generated=False)

    def _nearest_demo(self, situation: Situation, place: Place) -> int:
        """The demo whose objects call for the most similar path, and whose way the hand is on."""
        scale, fit = self.prior.scale, place.fit
        offsets = fit.inputs - (place.inputs - fit.centre)
        changes = np.tensordot(offsets, fit.weights[..., : len(scale)] * scale, 1)
        off_way = (place.gap - self.prior.peers @ fit.rest[:, 0, : len(scale)]) * scale
        return int((np.square(changes).sum(2).mean(1) + np.square(off_way).sum(1)).argmin())


def resumed_at(prior: Prior, situation: Situation) -> Place:
    place = prior.locate(situation)
    ways = prior.peers @ place.fit.rest[:, 0, : len(prior.scale)]
    distance = min(map(prior.distance, place.gap - ways))
    if distance < ON_PATH or prior.contact[place.time]:
        return place
    free_since = np.flatnonzero(np.r_[True, prior.contact[: place.time]])[-1]
    return prior.place(situation, max(place.time - round(BACKING_UP * distance), int(free_since)))


def moved_path(
    prior: Prior, situation: Situation, place: Place, demo: int
) -> tuple[Array, Array, Array]:
    """Poses and keypoints that lead from the hand onto the demo's way, and the moment of each."""
    size, contact = len(prior.scale), prior.contact[place.time]
    states = place.fit.predict(place.inputs) + np.tensordot(prior.peers[demo], place.fit.rest, 1)
    gap = (situation.pose - states[0, :size]) * (prior.scale > 0)
    lead = int(prior.distance(gap)) * (not contact)
    rows = np.arange(-lead, len(states)).clip(0)
    steps = lead or REJOINING * contact
    left = (1 - np.arange(len(rows)) / steps).clip(0) if steps else np.zeros(len(rows))
    keypoints = place.keypoints + states[rows, size:].reshape(len(rows), -1, 2)
    return states[rows, :size] + left[:, None] * gap, keypoints, place.time + rows
