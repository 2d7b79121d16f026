"""Moves aligned paths to where the objects are: at each of their moments, a ridge regression from
the keypoints to all that follows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array, smoothed
from subgoal_sac.core.plans import JITTER, Situation
from subgoal_sac.video_planner.object_frame import ObjectFrame
from subgoal_sac.video_planner.path_regression import (
    fit_paths,
    following,
    keypoint_gains,
    relevant,
    same_starts,
)

# Set by hand, by the leave-one-out errors and the validation episodes of the tasks that the method
# was tuned on.
OUTLIER = 3.0  # times the median of those errors
LEAST_OUTLIER = 0.5  # agent steps
KEYPOINT_NOISE = 1.0  # percent of the frame's height
AGREEING = 0.7  # agent steps of leave-one-out error, up to which a reading is fully trusted
MOVING = 0.2  # percent of the frame's height in a waypoint; slower, an object is at rest
PEERS, SAME_WAY = 4, 2.0  # the fewest paths that are averaged; agent steps within which all are
SLOPPY, SLOPPIER = 1.5, 1.25  # agent steps of scatter, and times the demos' own
NEAR_FUTURE = 12  # waypoints
USUAL_MISS = 0.8  # the quantile of the leave-one-out errors that sets the tracker's tolerance
# The costs of resuming the task at a moment, against one agent step off a path in contact:
FREE_MOTION = 0.3  # the same step where the hand holds and pushes nothing
MISFIT = 1.0  # for each factor of e in the keypoints' squared Mahalanobis distance
SKIPPING, REPEATING = 0.1, 0.01  # for each waypoint


class Fit(NamedTuple):
    """For one moment. A state is a pose, and then the keypoints' displacements."""

    inputs: Array  # [demos, inputs] less their mean
    centre: Array  # [inputs]
    mean: Array  # [time, state]
    weights: Array  # [inputs, time, state]
    residuals: Array  # [demos, time, state] of each demo when it is left out
    covariance: Array  # of the keypoints
    rest: Array  # [demos, time, state] what the regression leaves of each

    def predict(self, inputs: Array, waypoints: int | None = None) -> Array:
        change = np.tensordot(inputs - self.centre, self.weights[:, :waypoints], 1)
        return self.mean[:waypoints] + change


class Place(NamedTuple):
    """Where a situation lies among the demos."""

    time: int
    fit: Fit
    inputs: Array
    keypoints: Array  # [keypoints, 2] with the hidden ones filled in
    gap: Array  # [pose] from the demos' path to the hand, in the arm's readings


@dataclass(frozen=True)
class Prior:
    """One task's demos on their common timeline. The robot's own successes may be among them."""

    paths: Array  # [demos, time, pose]
    tracks: Array  # [demos, time, keypoints, 2]
    times: Array  # [keyframes]; paths go on a little past the last
    scale: Array  # [pose] turns the arm's readings into agent steps; 0 for a gripper
    uncertainty: Array  # [time] of the labels, from 0 to 1
    # [3, 2] from the pose to the hand's place, if the object is read by its outline. Each heading
    # then calls for another course, so generated plans do without the regression.
    picture: Array | None = None
    # [2, pose] the level move of the hand that shifts it by one percent of the frame, if known.
    sliding: Array | None = None
    _fits: dict[tuple[int, bool], Fit] = field(default_factory=dict, init=False, repr=False)
    _misses: dict[int, Array] = field(default_factory=dict, init=False, repr=False)

    @property
    def end(self) -> int:
        return max(int(self.times[-1]), 1)

    @cached_property
    def progress(self) -> Array:
        return (np.arange(self.paths.shape[1]) / self.end).clip(max=1)

    @cached_property
    def peers(self) -> Array:
        """`[demos, demos]`: the weights that average each path with those that go its way.

        That takes out the labels' noise, while two ways round an obstacle stay apart.
        """
        bends = self.fit(0).residuals[:, : self.end + 1, : len(self.scale)] * self.scale
        gaps = np.stack([np.linalg.norm(bends - each, axis=2).max(1) for each in bends])
        fewest = min(max(PEERS, len(gaps) // 5), len(gaps))
        reach = np.maximum(2 * np.sort(gaps)[:, fewest - 1], SAME_WAY)
        linked = gaps <= np.minimum.outer(reach, reach)
        for _ in range(len(gaps).bit_length()):
            linked = (1.0 * linked) @ linked > 0
        linked |= linked.sum(1, keepdims=True) < fewest
        return linked / linked.sum(1, keepdims=True)

    @property
    def scatter(self) -> Array:
        """`[demos, time, pose]`: how far each path is off its way, when it is left out."""
        missed = self.fit(0).residuals[..., : len(self.scale)]
        return missed - np.tensordot(self.peers, missed, 1)

    def agrees_like(self, demos: "Prior") -> bool:
        """Whether its paths scatter little, or little more than those of the `demos`.

        Lucky successes each go their own way, and their mean leads nowhere.
        """
        ours, theirs = (
            np.linalg.norm(each.scatter[:, : each.end + 1] * each.scale, axis=2).mean()
            for each in (self, demos)
        )
        return bool(ours <= max(SLOPPIER * theirs, SLOPPY))

    @cached_property
    def trust(self) -> Array:
        """`[pose]`: under 1 for a reading on which the demos' labels do not agree, such as the
        tilt of a wrist that the camera hardly shows."""
        scatter = np.abs(self.scatter).mean((0, 1)) * self.scale
        usual = max(AGREEING, scatter[self.scale > 0].min())
        return (usual / scatter.clip(usual)) ** 2

    @cached_property
    def holds(self) -> bool:
        """Whether the objects' places foretell the hand's way. On Push-T, say, they do not."""
        if self.object_frame:
            return False
        missed = moved = 0.0
        for time in range(0, self.end, NEAR_FUTURE):
            ahead = self.paths[:, time : time + NEAR_FUTURE + 1]
            residuals = self.fit(time).residuals[:, : ahead.shape[1], : len(self.scale)]
            missed += np.square(residuals - np.tensordot(self.peers, residuals, 1)).sum((0, 1))
            moved += np.square(ahead - ahead[:, :1]).sum((0, 1))
        return bool(np.any((missed <= moved / 2) * (self.scale > 0)))

    def distance(self, gap: Array) -> float:
        """Of a pose from a path, in agent steps."""
        return float(np.linalg.norm(gap * self.scale * self.trust))

    @cached_property
    def object_frame(self) -> ObjectFrame | None:
        if self.picture is None:
            return None
        return ObjectFrame(self.picture, np.median(self.tracks[:, self.end], axis=0))

    @cached_property
    def length(self) -> float:
        """Of the usual path in agent steps, or 1 if it is shorter. Paths that go opposite ways
        would cancel in their mean, and the labels' noise would lengthen each."""
        smooth = (self.paths - self.fit(0).rest[..., : len(self.scale)])[:, : self.end + 1]
        steps = np.linalg.norm(np.diff(smooth, axis=1) * self.scale * self.trust, axis=2)
        return max(float(np.median(steps.sum(1))), 1)

    @cached_property
    def travel(self) -> Array:
        """`[keypoints]`: how far each usually gets from where it began."""
        return self._usual_ways.max(0)

    @property
    def carried(self) -> float:
        """The share of the timeline that is left once an object has begun to move."""
        return float((self._usual_ways.max(1, initial=0) > JITTER).mean())

    @cached_property
    def _usual_ways(self) -> Array:
        ways = np.linalg.norm(self.tracks[:, : self.end + 1] - self.tracks[:, :1], axis=-1)
        return np.median(ways, axis=0)

    @cached_property
    def relevant(self) -> Array:
        """`[keypoints]`: those on which the paths depend."""
        targets = self.paths[:, self.times] * self.scale
        headings = self.tracks[0, 0, :, 1] < 0  # Those stand above the picture.
        return relevant(self.tracks[:, 0], targets, headings | (self.travel > JITTER))

    @cached_property
    def contact(self) -> Array:
        """`[time]`: whether the demos' hand is holding or moving something."""
        padded = np.pad(self.tracks, [(0, 0), (1, 1), (0, 0), (0, 0)], mode="edge")
        speeds = np.linalg.norm(padded[:, 2:] - padded[:, :-2], axis=-1) / 2
        moving = np.median(speeds, axis=0).max(1, initial=0) > MOVING
        closed = (self.paths[..., self.scale == 0].mean(0) > 0.5).any(1)
        # A gripper that closes at once is only being made into a fist.
        return moving | (closed & (closed.argmax() > self.end / 8))

    def locate(self, situation: Situation) -> Place:
        """The moment from which the task can best be resumed.

        While it touches nothing, the hand can travel to the path. In contact it must be on it.
        """
        centres, covariances, poses, slopes = self._by_moment
        offsets = _filled_in(situation, centres, covariances)[:, None] - centres[:, None]
        misfits = np.log1p(offsets @ np.linalg.solve(covariances, offsets.mT)).ravel()
        gaps = (situation.pose - poses - (offsets @ slopes)[:, 0]) * self.scale * self.trust
        gaps[0] *= situation.progress is not None  # A first plan begins wherever the hand is.
        travel = np.linalg.norm(gaps, axis=1) * np.where(self.contact, 1, FREE_MOTION)[: len(gaps)]
        ahead = np.arange(len(gaps)) - (situation.progress or 0) * self.end
        jumps = np.maximum(SKIPPING * ahead, -REPEATING * ahead)
        return self.place(situation, int((travel + MISFIT * misfits + jumps).argmin()))

    @cached_property
    def _by_moment(self) -> list[Array]:
        """The keypoints' mean and covariance, and the regression of that moment's own pose."""
        size, fits = len(self.scale), map(self.fit, range(self.end + 1))
        parts = [(f.centre, f.covariance, f.mean[0, :size], f.weights[:, 0, :size]) for f in fits]
        return list(map(np.stack, zip(*parts, strict=True)))

    def place(self, situation: Situation, time: int) -> Place:
        # Later in a demo, the hand's pose follows from the objects', so it would take their credit.
        with_pose = situation.progress is None and time == 0
        fit = self.fit(time, with_pose)
        keypoints = _filled_in(situation, fit.centre[: len(fit.covariance)], fit.covariance)
        inputs = self._inputs(keypoints, situation.pose, with_pose)
        gap = (situation.pose - fit.predict(inputs, 1)[0, : len(self.scale)]) * (self.scale > 0)
        return Place(time, fit, inputs, keypoints.reshape(-1, 2), gap)

    def fit(self, time: int, with_pose: bool = False) -> Fit:
        if (time, with_pose) not in self._fits:
            self._fits[time, with_pose] = self._fitted(time, with_pose, self.relevant)
        return self._fits[time, with_pose]

    def _fitted(self, time: int, with_pose: bool, keypoints: Array) -> Fit:
        paths = self.paths[:, time:]
        tracks = self.tracks[:, time:].reshape(*paths.shape[:2], -1)
        inputs = self._inputs(tracks[:, 0], paths[:, 0], with_pose)
        states = np.concatenate([paths, tracks - tracks[:, :1]], axis=2)
        centred = tracks[:, 0] - tracks[:, 0].mean(0)
        noise = KEYPOINT_NOISE**2 * np.eye(centred.shape[1])
        slopes = np.zeros((inputs.shape[1], *states.shape[1:]))
        gains = np.ones(inputs.shape[1])
        gains[: len(noise)] = keypoint_gains(self.tracks[:, 0], keypoints)
        if self.sliding is not None:
            found = following(centred * keypoints.repeat(2), paths, self.sliding, self.scale)
            slopes[: len(found), :, : len(self.scale)] = found
        parts = fit_paths(inputs, gains, states, slopes, same_starts(self.tracks[:, 0]))
        rest = states - parts[2] - np.tensordot(parts[0], parts[3], 1)
        return Fit(*parts, centred.T @ centred / len(paths) + noise, rest)

    def usual_miss(self, time: int) -> Array:
        """`[waypoints, keypoints]`: how far they stray from what is foretold at `time`."""
        if time not in self._misses:
            missed = self.fit(time).residuals[..., len(self.scale) :]
            lengths = np.linalg.norm(missed.reshape(*missed.shape[:2], -1, 2), axis=-1)
            usual = np.quantile(lengths, USUAL_MISS, axis=0)
            self._misses[time] = np.maximum(usual, smoothed(usual, 2))
        return self._misses[time]

    def _inputs(self, keypoints: Array, pose: Array, with_pose: bool) -> Array:
        return np.concatenate([keypoints, pose * self.scale], axis=-1) if with_pose else keypoints

    def fit_all(self) -> None:
        """Now, and not as each is first needed, when a robot would be waiting."""
        for time in range(self.end + 1):
            self.usual_miss(time)
        self.fit(0, with_pose=True)

    def without_outliers(self, passes: int = 3) -> "Prior":
        """A demo that fumbles, or whose labels slip, is drawn in to how far the others stray.

        It makes those seem to stray too, so one pass does not do.
        """
        if not passes:
            return self
        # Until they are drawn in, outliers hide which objects matter.
        every = np.ones(self.tracks.shape[2], bool)
        missed, size = self._fitted(0, False, every).residuals, len(self.scale)
        steps = np.divide(1, self.scale, out=np.full(size, np.inf), where=self.scale > 0)
        least = np.r_[LEAST_OUTLIER * steps, np.full(self.tracks[0, 0].size, KEYPOINT_NOISE)]
        bound = np.maximum(OUTLIER * np.median(np.abs(missed), axis=0), least)
        poses, keypoints = np.split(missed - missed.clip(-bound, bound), [size], axis=2)
        paths, tracks = self.paths - poses, self.tracks - keypoints.reshape(self.tracks.shape)
        return replace(self, paths=paths, tracks=tracks).without_outliers(passes - 1)


def _filled_in(situation: Situation, centre: Array, covariance: Array) -> Array:
    """A hidden keypoint is as far from its expected place as the visible ones imply."""
    seen, keypoints = situation.visible.repeat(2), situation.keypoints.ravel().astype(float)
    usual = centre if situation.expected is None else situation.expected.ravel()
    known = covariance[..., seen]
    surprise = np.linalg.solve(known[..., seen, :], (keypoints - usual)[..., seen, None])
    return np.where(seen, keypoints, usual + (known @ surprise)[..., 0])
