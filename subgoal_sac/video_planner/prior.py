"""The planner's prior: at each moment of the aligned demos, a ridge regression from the object
keypoints to all that follows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Situation
from subgoal_sac.video_planner.object_frame import ObjectFrame
from subgoal_sac.video_planner.path_regression import fit_paths, following, same_starts

# Set by hand, by the leave-one-out errors and the validation episodes of the tasks that the method
# was tuned on.
OUTLIER = 3.0  # times the median of those errors
LEAST_OUTLIER = 0.5  # agent steps
KEYPOINT_NOISE = 1.0  # percent of the frame's height
AGREEING = 0.7  # agent steps of leave-one-out error, up to which a reading is fully trusted
MOVING = 0.2  # percent of the frame's height in a waypoint; slower, an object is at rest
TOLD_BY_START = 0.85  # of the demos have the same mode as the one whose start is nearest
# The costs of resuming the task at a moment, against one agent step off a path in contact:
FREE_MOTION = 0.3  # the same step where the hand holds and pushes nothing
MISFIT = 1.0  # for each factor of e in the keypoints' squared Mahalanobis distance
SKIPPING, REPEATING = 0.1, 0.01  # for each waypoint


class Fit(NamedTuple):
    """For one mode and moment. A state is a pose, and then the keypoints' displacements."""

    rows: Array  # [demos] those of the mode
    inputs: Array  # [demos, inputs] less their mean
    centre: Array  # [inputs]
    mean: Array  # [time, state]
    weights: Array  # [inputs, time, state]
    residuals: Array  # [demos, time, state] of each demo when it is left out
    covariance: Array  # of the keypoints

    def predict(self, inputs: Array, waypoints: int | None = None) -> Array:
        change = np.tensordot(inputs - self.centre, self.weights[:, :waypoints], 1)
        return self.mean[:waypoints] + change


class Place(NamedTuple):
    """Where a situation lies among the demos."""

    time: int
    mode: int
    fit: Fit
    inputs: Array
    keypoints: Array  # [keypoints, 2] with the hidden ones filled in
    gap: Array  # [pose] from the demos' path to the hand, in the arm's readings


@dataclass(frozen=True)
class Prior:
    """One task's demos on their common timeline."""

    paths: Array  # [demos, time, pose]
    tracks: Array  # [demos, time, keypoints, 2]
    times: Array  # [keyframes]; paths go on a little past the last
    modes: Array  # [demos]
    scale: Array  # [pose] turns the arm's readings into agent steps; 0 for a gripper
    uncertainty: Array  # [time] of the labels, from 0 to 1
    # [3, 2] from the pose to the hand's place, if the object is read by its outline. Each heading
    # then calls for another course, so generated plans do without the regression.
    picture: Array | None = None
    # [2, pose] the level move of the hand that shifts it by one percent of the frame, if known.
    sliding: Array | None = None
    _fits: dict[tuple[int, int, bool], Fit] = field(default_factory=dict, init=False, repr=False)

    @property
    def end(self) -> int:
        return max(int(self.times[-1]), 1)

    @cached_property
    def progress(self) -> Array:
        return (np.arange(self.paths.shape[1]) / self.end).clip(max=1)

    @property
    def scatter(self) -> Array:
        """`[demos, time, pose]`: how the first mode's paths are off, when each is left out."""
        return self.fit(int(self.modes[0]), 0).residuals[..., : len(self.scale)]

    @cached_property
    def trust(self) -> Array:
        """`[pose]`: under 1 for a reading on which the demos' labels do not agree, such as the
        tilt of a wrist that the camera hardly shows."""
        scatter = np.abs(self.scatter).mean((0, 1)) * self.scale
        usual = max(AGREEING, scatter[self.scale > 0].min())
        return (usual / scatter.clip(usual)) ** 2

    def distance(self, gap: Array) -> float:
        """Of a pose from a path, in agent steps."""
        return float(np.linalg.norm(gap * self.scale * self.trust))

    @cached_property
    def object_frame(self) -> ObjectFrame | None:
        if self.picture is None:
            return None
        return ObjectFrame(self.picture, np.median(self.tracks[:, self.end], axis=0))

    def condition(self, pose: Array, velocity: Array, keypoints: Array) -> Array:
        """What the diffusion model is told of a moment."""
        if self.object_frame:
            return self.object_frame.condition(pose, velocity, keypoints)
        flat = keypoints.reshape(*pose.shape[:-1], -1)
        return np.concatenate([pose * self.scale, velocity * self.scale, flat], axis=-1)

    def nearest_time(self, keypoints: Array) -> int:
        """The usual moment at which the demos' objects are placed like these."""
        squares = np.square(self.tracks[:, : self.end + 1] - keypoints).sum((2, 3)).ravel()
        nearest = np.argsort(squares, kind="stable")[: len(self.tracks) // 4 + 1]
        return int(np.median(nearest % (self.end + 1)))

    @cached_property
    def length(self) -> float:
        """Of the demos' mean path in agent steps, or 1 if it is shorter."""
        return max(sum(map(self.distance, np.diff(self.paths.mean(0)[: self.end + 1], axis=0))), 1)

    @cached_property
    def travel(self) -> Array:
        """`[keypoints]`: how far each usually gets from where it began."""
        ways = np.linalg.norm(self.tracks[:, : self.end + 1] - self.tracks[:, :1], axis=-1)
        return np.median(ways, axis=0).max(0)

    @cached_property
    def contact(self) -> Array:
        """`[time]`: whether the demos' hand is holding or moving something."""
        padded = np.pad(self.tracks, [(0, 0), (1, 1), (0, 0), (0, 0)], mode="edge")
        speeds = np.linalg.norm(padded[:, 2:] - padded[:, :-2], axis=-1) / 2
        moving = np.median(speeds, axis=0).max(1, initial=0) > MOVING
        closed = (self.paths[..., self.scale == 0].mean(0) > 0.5).any(1)
        # A gripper that closes at once is only being made into a fist.
        return moving | (closed & (closed.argmax() > self.end / 8))

    def locate(self, situation: Situation, rng: np.random.Generator) -> Place:
        """The moment from which the task can best be resumed.

        While it touches nothing, the hand can travel to the path. In contact it must be on it.
        """
        first, before = situation.progress is None, (situation.progress or 0) * self.end
        modes = [self._draw_mode(situation, rng)] if first else np.unique(self.modes)
        costs = []
        for mode in modes:
            for time in range(self.end + 1):
                place = self.place(situation, int(mode), time)
                offset = (place.inputs - place.fit.centre)[: len(place.fit.covariance)]
                misfit = np.log1p(offset @ np.linalg.solve(place.fit.covariance, offset))
                distance = self.distance(place.gap)
                jump = max(SKIPPING * (time - before), REPEATING * (before - time))
                travel = distance * (1 if self.contact[time] else FREE_MOTION)
                costs.append((travel + MISFIT * misfit + jump, place))
        return min(costs, key=lambda pair: pair[0])[1]

    def place(self, situation: Situation, mode: int, time: int) -> Place:
        # Later in a demo, the hand's pose follows from the objects', so it would take their credit.
        with_pose = situation.progress is None and time == 0
        fit = self.fit(mode, time, with_pose)
        keypoints = _filled_in(situation, fit)
        inputs = self._inputs(keypoints, situation.pose, with_pose)
        gap = (situation.pose - fit.predict(inputs, 1)[0, : len(self.scale)]) * (self.scale > 0)
        return Place(time, mode, fit, inputs, keypoints.reshape(-1, 2), gap)

    def fit(self, mode: int, time: int, with_pose: bool = False) -> Fit:
        if (key := (mode, time, with_pose)) not in self._fits:
            rows = np.flatnonzero(self.modes == mode)
            tracks = self.tracks[rows, time:].reshape(len(rows), len(self.progress) - time, -1)
            keypoints = tracks[:, 0]
            inputs = self._inputs(keypoints, self.paths[rows, time], with_pose)
            states = np.concatenate([self.paths[rows, time:], tracks - tracks[:, :1]], axis=2)
            centred = keypoints - keypoints.mean(0)
            noise = KEYPOINT_NOISE**2 * np.eye(centred.shape[1])
            covariance = centred.T @ centred / len(rows) + noise
            slopes = np.zeros((inputs.shape[1], *states.shape[1:]))
            if self.sliding is not None:
                found = following(centred, self.paths[rows, time:], self.sliding, self.scale)
                slopes[: len(found), :, : len(self.scale)] = found
            same = same_starts(self.tracks[rows, 0])
            self._fits[key] = Fit(rows, *fit_paths(inputs, states, slopes, same), covariance)
        return self._fits[key]

    def _inputs(self, keypoints: Array, pose: Array, with_pose: bool) -> Array:
        return np.concatenate([keypoints, pose * self.scale], axis=-1) if with_pose else keypoints

    def fit_all(self) -> None:
        """Now, and not as each is first needed, when a robot would be waiting."""
        for mode, time in product(np.unique(self.modes).tolist(), range(self.end + 1)):
            self.fit(mode, time)
            self.fit(mode, 0, with_pose=True)

    def without_outliers(self, passes: int = 3) -> "Prior":
        """A demo that fumbles, or whose labels slip, is drawn in to how far the others stray.

        It makes those seem to stray too, so one pass does not do.
        """
        if not passes:
            return self
        paths, tracks, size = self.paths.copy(), self.tracks.copy(), len(self.scale)
        for mode in np.unique(self.modes):
            fit = self.fit(int(mode), 0)
            steps = np.divide(1, self.scale, out=np.full(size, np.inf), where=self.scale > 0)
            least = np.r_[LEAST_OUTLIER * steps, np.full(tracks[0, 0].size, KEYPOINT_NOISE)]
            bound = np.maximum(OUTLIER * np.median(np.abs(fit.residuals), axis=0), least)
            excess = fit.residuals - fit.residuals.clip(-bound, bound)
            paths[fit.rows] -= excess[..., :size]
            tracks[fit.rows] -= excess[..., size:].reshape(tracks[fit.rows].shape)
        return replace(self, paths=paths, tracks=tracks).without_outliers(passes - 1)

    def _draw_mode(self, situation: Situation, rng: np.random.Generator) -> int:
        """The mode that the start calls for; or if starts do not tell, a random demo's."""
        if not self.modes.any():
            return 0
        starts = np.c_[
            self.tracks[:, 0].reshape(len(self.modes), -1), self.paths[:, 0] * self.scale
        ]
        neighbours = np.square(starts[:, None] - starts).sum(2).argsort(axis=1)[:, 1]
        if np.mean(self.modes[neighbours] == self.modes) < TOLD_BY_START:
            return int(rng.choice(self.modes))
        start = np.r_[situation.keypoints.ravel(), situation.pose * self.scale]
        return int(self.modes[np.square(starts - start).sum(1).argmin()])

    def state(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__ if name != "_fits"}


def _filled_in(situation: Situation, fit: Fit) -> Array:
    """A hidden keypoint is as far from its expected place as the visible ones imply."""
    seen, keypoints = situation.visible.repeat(2), situation.keypoints.ravel().astype(float)
    usual = fit.centre[: len(seen)] if situation.expected is None else situation.expected.ravel()
    surprise = np.linalg.solve(fit.covariance[seen][:, seen], (keypoints - usual)[seen])
    return np.where(seen, keypoints, usual + fit.covariance[:, seen] @ surprise)
