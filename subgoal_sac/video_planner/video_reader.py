"""Reads a plan's poses and keypoints off the frames of another model's video."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from subgoal_sac.core.arrays import Array, interpolate
from subgoal_sac.core.keyframes import moving
from subgoal_sac.core.plans import Plan, Situation, Waypoints
from subgoal_sac.robots.dynamics import InverseDynamics
from subgoal_sac.video_planner.prior import Prior
from subgoal_sac.video_planner.timeline import timeline

# Set so that the scripted experts' videos pass, and noise does not.
UNREADABLE = 0.5  # a mean uncertainty of the poses; demos that are well labelled stay under 0.15
LEAST_TRAVEL = 0.25  # of what the demos' hand still travels from there
LONGEST = 1.25  # times the demos' duration

# From a video and its episode's first frame: the poses, their uncertainty, and keypoint tracks.
ReadFrames = Callable[[Array, Array], tuple[Array, Array, Array]]


@dataclass(frozen=True)
class VideoReader:
    prior: Prior
    dynamics: InverseDynamics
    read_frames: ReadFrames
    encode: Callable[[Array], Array]
    overshoot: float

    def __call__(
        self, video: Array, situation: Situation, rng: np.random.Generator
    ) -> tuple[Plan, str]:
        """The demos set only the pace, the tolerance, and the scale of progress."""
        prior, kept = self.prior, moving(video)
        video = video[kept if len(kept) > 1 else [0, -1]]
        poses, uncertainty, track = self.read_frames(video, situation.first_frame)
        place, keyframes = prior.locate(situation), len(prior.times)
        travel = _length(poses[:: -(-len(poses) // prior.end)] * prior.scale)
        usual = [_length(path[: prior.end + 1] * prior.scale) for path in prior.paths]
        share = min(travel / (np.median(usual) + 1e-9), LONGEST)
        duration = max(round(max(share, 1 - prior.progress[place.time]) * prior.end), keyframes)
        line = timeline([poses], [track], self.dynamics, duration, keyframes, self.overshoot)
        times = place.time + np.arange(line.paths.shape[1]) * (prior.end - place.time) / duration
        # The video says nothing of a keypoint that it does not show.
        hidden = np.pad(
            np.isnan(track[line.frames[0], :, 0]), [(0, len(times) - duration), (0, 0)], "edge"
        )
        waypoints = Waypoints(
            line.paths[0],
            place.keypoints + line.tracks[0] - line.tracks[0, 0],
            np.where(hidden, np.inf, interpolate(prior.usual_miss(place.time), times - place.time)),
            (times / prior.end).clip(max=1),
        )
        frames = video[line.frames[0, line.keyframes]]
        plan = Plan(frames, self.encode(frames), line.keyframes, waypoints, generated=True)
        if uncertainty.mean() > UNREADABLE:
            return plan, "far"
        return plan, "no_progress" * bool(share < LEAST_TRAVEL * (1 - prior.progress[place.time]))


def _length(path: Array) -> float:
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())
