"""Labels frames with the robot's pose, having learned from the robot's own.

A network finds the hand. Two Gaussian processes then read the pose: one off a close-up of the
hand, which holds anywhere among any clutter, and one off all that has moved, which shows a whole
arm's depth. Each reading goes by the one with the lower error on held-out episodes.
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch.nn import functional

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.tensor_files import as_tensors
from subgoal_sac.perception.fingers import finger_places
from subgoal_sac.perception.hand_finder import HandFinder, new_finder, train_finder
from subgoal_sac.perception.kernel_regression import Distances, GaussianProcess
from subgoal_sac.perception.thumbnails import thumbnails

# Set by the labels' error on the demos of the tasks that the method was tuned on.
CHANNELS = 8
MOVED = 20  # of 255
CLOSE_UP, CLOSE_UP_CELLS = 0.25, 14  # its side, as a share of the frame's height, and in cells
UPDATES, LATER_UPDATES = 300, 200  # of the network
# The weight of each group of features, and the variance of the noise:
KERNELS = (
    ({"place": 0.7, "close_up": 0.7}, 3e-3),
    ({"thumbnail": 0.5, "guess": 0.2, "close_up": 0.07}, 2e-4),
)
GUESS_FROM = 0.15, 0.4  # the uncertainties between which the network's own guess sets in
USUAL_DOUBT = 0.25  # the most uncertainty that clutter alone may cause


class EncodedVideo(NamedTuple):
    maps: Array  # [frames, height, width, channels]; the last tells what has moved
    thumbnails: Array  # [frames, dim] of that


class Reading(NamedTuple):
    poses: Array  # [frames, pose]
    uncertainty: Array  # [frames] from 0 to 1: how unlike the robot's own frames each is


@dataclass(frozen=True)
class Labeller:
    channels: Array  # [fine channels, components]
    usual_start: Array  # the median map of the task's first frames
    fingers: Array | None = None  # where they are in a frame, if the robot is one hand
    finder: HandFinder | None = None
    # The features, poses and lengths of the episodes that it has learned from:
    seen: dict[str, Array] | None = None

    @classmethod
    def of_scene(cls, firsts: Iterable[Array], others: Iterable[Array]) -> "Labeller":
        """From the fine maps of some first frames, and of some later ones."""
        starts = np.stack(list(firsts))
        usual, covariance = np.median(starts, axis=0), np.zeros((starts.shape[3],) * 2)
        for each in others:
            change = cv2.blur(each - usual, (4, 4))[::4, ::4].reshape(-1, starts.shape[3])
            covariance += change.T @ change
        channels = np.linalg.eigh(covariance)[1][:, -CHANNELS:].astype(np.float32)
        return cls(channels, usual @ channels)

    def in_scene(self, firsts: Iterable[Array]) -> "Labeller":
        """For another task of the same robot, from the fine maps of its first frames."""
        return replace(self, usual_start=np.median(list(firsts), axis=0) @ self.channels, seen=None)

    def encode(
        self, frames: Array, first: Array, fine: Iterable[Array], blurred: bool = False
    ) -> EncodedVideo:
        """What has not moved since `first` is left out of thumbnails: it would pass for a pose.

        In a `blurred` video, as many a generated one is, what stands still may be a pixel off.
        """
        near = np.ones((3, 3) if blurred else (1, 1))
        low, high = cv2.erode(first, near), cv2.dilate(first, near)
        maps = np.stack([np.tensordot(each, self.channels, 1) for each in fine])
        height, width = maps.shape[1:3]
        masks = []
        for frame in frames:
            gaps = cv2.add(cv2.subtract(frame, high), cv2.subtract(low, frame))
            changed = (cv2.inRange(gaps, (0, 0, 0), (MOVED,) * 3) == 0).astype(np.float32)
            cells = cv2.resize(changed, (width, height), interpolation=cv2.INTER_AREA) > 0
            masks.append(cv2.dilate(cells.view(np.uint8), np.ones((3, 3))))
        moved = np.array(masks)[..., None]
        small = thumbnails(moved * (maps - self.usual_start))
        return EncodedVideo(np.concatenate([maps, moved], axis=3, dtype=np.float16), small)

    def fitted(
        self,
        videos: Sequence[EncodedVideo],
        poses: Sequence[Array],
        height: int,
        rng: np.random.Generator,
    ) -> "Labeller":
        """On these episodes, whose frames are that high. The network goes on from its weights."""
        maps, truth = [each for video in videos for each in video.maps], np.concatenate(poses)
        finder = deepcopy(self.finder) or new_finder(maps, truth.shape[1], rng)
        places = None
        if self.fingers is not None:
            middle = [maps[0].shape[1] / len(maps[0]), 1]
            places = finger_places(self.fingers, height, truth) / 50 - middle
        train_finder(finder, maps, truth, places, LATER_UPDATES if self.finder else UPDATES, rng)
        seen = _features(finder, videos) | {"poses": truth, "lengths": np.array([*map(len, poses)])}
        return replace(self, finder=finder, seen=seen)

    def read(self, videos: Sequence[EncodedVideo]) -> list[Reading]:
        assert self.finder
        found = self._regression(_features(self.finder, videos))
        ends = np.cumsum([len(video.maps) for video in videos])[:-1]
        return list(map(Reading, *(np.split(each, ends) for each in found)))

    @cached_property
    def _regression(self) -> "_Regression":
        assert self.seen
        return _Regression(self.seen)

    def state(self) -> dict[str, Any]:
        parts = {name: vars(self)[name] for name in self.__dataclass_fields__}
        return parts | {"finder": self.finder and self.finder.state_dict()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Labeller":
        weights = as_tensors(state["finder"])
        finder = HandFinder(len(weights["centre"]), len(weights["linear.bias"]))
        finder.load_state_dict(weights)
        return replace(cls(**state), finder=finder)


class _Regression:
    def __init__(self, seen: dict[str, Array]) -> None:
        self._groups = {name: Distances(seen[name]) for each, _ in KERNELS for name in each}
        # A frame that the network cannot read has the hand out of view, or looks like another pose.
        misses = np.square(seen["guess"] - seen["poses"]).sum(1) + 1e-6
        noise = 0.3 + 0.7 * np.square(misses / np.median(misses))
        targets = np.c_[seen["poses"], seen["guess"]].astype(float)
        self._processes = [
            GaussianProcess(distances, targets, variance * noise)
            for distances, (_, variance) in zip(self._distances(seen), KERNELS, strict=True)
        ]
        episodes = [slice(*ends) for ends in pairwise(np.r_[0, seen["lengths"].cumsum()])]
        later = episodes[len(episodes) // 2 :]  # Those come nearest to the demos.
        errors, variances = zip(*(each.held_out(later) for each in self._processes), strict=True)
        usual = np.quantile(np.abs(errors), 0.6, axis=1)[:, : seen["poses"].shape[1]] + 1e-9
        self._votes = usual**-4 / (usual**-4).sum(0)
        self._usual = np.quantile(variances, 0.25, axis=1).clip(max=USUAL_DOUBT**2)

    def __call__(self, features: dict[str, Array]) -> Reading:
        pairs = zip(self._processes, self._distances(features), strict=True)
        means, variances = map(np.stack, zip(*(process(x) for process, x in pairs), strict=True))
        poses, explained = ((self._votes[:, None] * x).sum(0) for x in np.split(means, 2, axis=2))
        uncertainty = np.sqrt(self._votes.mean(1) @ (variances - self._usual[:, None]).clip(0))
        # Far from its data a Gaussian process gives the mean pose, and a robot that followed such
        # labels would never get there.
        share = np.interp(uncertainty, GUESS_FROM, (0, 1))[:, None]
        return Reading(poses + share * (features["guess"] - explained), uncertainty)

    def _distances(self, features: dict[str, Array]) -> list[Array]:
        found = {name: group(features[name]) for name, group in self._groups.items()}
        return [np.sum([w * found[name] for name, w in each.items()], 0) for each, _ in KERNELS]


def _features(finder: HandFinder, videos: Sequence[EncodedVideo]) -> dict[str, Array]:
    rows = []
    for maps, small in videos:
        place, guess = finder.find(maps)
        rows.append((place, guess, _close_ups(maps[..., :-1], place), small))
    parts = map(np.concatenate, zip(*rows, strict=True))
    return dict(zip(("place", "guess", "close_up", "thumbnail"), parts, strict=True))


def _close_ups(maps: Array, places: Array) -> Array:
    """`[frames, dim]`: the cells round each place, which fade toward the edge."""
    side = torch.linspace(-CLOSE_UP, CLOSE_UP, CLOSE_UP_CELLS)
    offsets = torch.stack(torch.meshgrid(side, side, indexing="xy"), -1)
    grid = torch.from_numpy(places)[:, None, None] + offsets
    grid[..., 0] *= maps.shape[1] / maps.shape[2]
    planes = torch.from_numpy(maps).float().permute(0, 3, 1, 2)
    cells = functional.grid_sample(planes, grid, "bilinear", "border", False)
    fading = (2.4 - 2 * offsets.norm(dim=-1) / CLOSE_UP).clamp(0, 1)
    return functional.avg_pool2d(cells * fading, 3, 2, 1).flatten(1).half().numpy()
