"""Learns object keypoints without labels, from first frames and videos of the robot moving.

Keypoints are fitted to lie on the objects' pixels and cover them, to be compact, and to stay put
when the picture is shifted or the robot is pasted over it.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from subgoal_sac.config import KeypointsConfig
from subgoal_sac.core import console, stopping
from subgoal_sac.core.arrays import Array
from subgoal_sac.perception.heatmaps import Encode, Heatmaps, confidence_loss
from subgoal_sac.perception.keypoints import WINDOW, KeypointDetector, cell_centres
from subgoal_sac.perception.object_pixels import differing, grown

# Set by looking at the keypoints on the demos of the tasks that the method was tuned on.
CLEAN_VIEWS, VIEWS = 2, 6  # of each first frame; the robot is pasted over the others
SHIFT = 3.5  # percent of the frame's height, as are the other lengths here
OBJECT_SIZE = 5.5  # changed pixels are weighted down by their density at this scale
COVER_RADIUS = 3.5
LEAST_SPREAD = 2.2
SHIFT_ERROR, FINE_SHIFT_ERROR = 0.45, 0.15
SAME_PLACE = 2.0
EXACT = 1.2
HIDDEN = 0.35  # the share of a keypoint's surroundings that the robot must cover to hide it
TARGET_PIXELS = 64
PAIRS = 6
WEIGHTS = {
    "on_objects": 0.5,
    "cover": 1.0,
    "every_patch": 0.5,
    "compact": 0.3,
    "steady": 1.0,
    "confident": 0.3,
}
ENOUGH = 2.0  # keypoints on one patch of changed pixels
CHANGED_CELL = 0.2  # the least share of a cell that must have changed, for it to be in a patch


class _Views(NamedTuple):
    """Row `view * starts + start` is one shifted copy of a first frame."""

    shifts: Tensor  # [rows, 2]
    covered: Tensor  # [rows, cells] how much of each cell's surroundings the robot hides
    objects: Tensor  # [rows, cells] how much of each cell shows an object
    patches: Tensor  # [clean rows, cells] the number of the connected patch of those; 0 for none
    targets: Tensor  # [starts, pixels, 2] such places before the shift, as many on each object


def fit_keypoints(
    firsts: Array,
    objects: Array,
    videos: Sequence[Array],
    encode: Encode,
    config: KeypointsConfig,
    rng: np.random.Generator,
    device: torch.device,
) -> KeypointDetector:
    """`firsts` are first frames of different starts, and `objects` are their masks."""
    frames, shifts, masks, targets = _drawn(firsts, objects, videos, rng)
    heatmaps = Heatmaps(frames, encode, config.count, rng, device)
    views = _views(shifts, masks, targets, heatmaps.shape, device)

    @cache
    def in_view(settled: bool) -> Tensor:
        all_there = torch.ones(len(firsts), config.count, device=device)
        return all_there * ~_on_another_object(heatmaps, len(firsts)) if settled else all_there

    def loss(done: float) -> Tensor:
        stopping.check()
        # Keypoints must first find the objects, or they would settle for the steady background.
        ramps = {"steady": min(2 * done, 1), "confident": float(done > 0.5)}
        losses = _losses(heatmaps, views, in_view(done > 0.5), rng).items()
        return torch.stack([WEIGHTS[name] * ramps.get(name, 1) * x for name, x in losses]).sum()

    shares = np.arange(config.updates) / config.updates
    heatmaps.fit(loss, console.track(shares, "Finding keypoints", len(shares), "updates"))
    return heatmaps.detector(np.full(config.count, bool(views.objects.any())))


@torch.no_grad()
def _on_another_object(heatmaps: Heatmaps, starts: int) -> Tensor:
    """`[starts, keypoints]`. Where its own object begins hidden, a keypoint makes do with another.

    It then lies by a keypoint that is usually far away, and sees what that one usually sees.
    """
    logits = heatmaps(slice(starts))
    places, looks = heatmaps.read(logits), heatmaps.looks(slice(starts), logits)
    apart, unlike = torch.cdist(places, places), torch.cdist(looks, looks.median(0).values)
    strangers = (apart < WINDOW) & (apart.median(0).values > 2 * WINDOW)
    return (strangers & (2 * unlike < unlike.diagonal(0, 1, 2)[..., None])).any(-1)


def _losses(
    heatmaps: Heatmaps, views: _Views, in_view: Tensor, rng: np.random.Generator
) -> dict[str, Tensor]:
    """On pairs of views of one start, of which the first is clean."""
    count, device, centres = len(views.targets), views.targets.device, heatmaps.centres
    starts, clean = rng.integers(count, size=PAIRS), rng.integers(CLEAN_VIEWS, size=PAIRS)
    other = (clean + rng.integers(1, VIEWS, size=PAIRS)) % VIEWS
    rows = torch.as_tensor(np.r_[starts + count * clean, starts + count * other], device=device)
    logits, shifts = heatmaps(rows), views.shifts[rows, None]
    heat, squares = logits.softmax(-1), centres.square().sum(1)
    positions = heat @ centres
    spread = (heat @ squares - positions.square().sum(-1)).clamp(min=0)
    first, second = (positions - shifts).chunk(2)
    expected = first.detach().repeat(2, 1, 1) + shifts
    gaps = squares - 2 * expected @ centres.T + expected.square().sum(-1, keepdim=True)
    present = in_view[rows % count]
    visible = present * (views.covered[rows].gather(1, gaps.argmin(-1)) < HIDDEN)
    on_objects = (heat[:PAIRS] @ views.objects[rows[:PAIRS], :, None]).add(1e-3).log()
    to_targets = (views.targets[starts, :, None] - first[:, None]).square().sum(-1)
    misses = (first - second + 1e-6).norm(dim=-1)
    apart = (torch.sub(*(heatmaps.read(logits) - shifts).chunk(2)) + 1e-6).norm(dim=-1)
    fine_misses = (apart < SAME_PLACE) * torch.log1p(apart / FINE_SHIFT_ERROR)
    # A response is strong where it finds its keypoint exactly, and weak everywhere else.
    exact = present * torch.cat([torch.ones_like(misses), misses < EXACT])
    share, total = (heat * (gaps < WINDOW**2)).sum(-1), logits.logsumexp(-1)
    confident = confidence_loss(total, share, exact)
    return {
        "on_objects": -(present[:PAIRS, :, None] * on_objects).mean(),
        "cover": -(1 / (to_targets + COVER_RADIUS**2)).sum(-1).log().mean(),
        "every_patch": _neglect(heat[:PAIRS], views.patches[rows[:PAIRS]]),
        "compact": (visible * (spread + LEAST_SPREAD**2).log()).mean(),
        "steady": (visible[PAIRS:] * torch.log1p(misses / SHIFT_ERROR) + fine_misses).mean(),
        "confident": confident.mean(),
    }


def _neglect(heat: Tensor, patches: Tensor) -> Tensor:
    """Of the separate patches that have changed. Once every keypoint has settled on a large object,
    their positions have no gradient toward a small one, but their heat still has."""
    empty = heat.new_zeros(len(patches), int(patches.max()) + 1)
    masses = empty.scatter_add(1, patches, heat.sum(1))[:, 1:]
    present = empty.scatter(1, patches, 1)[:, 1:]
    return -(present * (masses.clamp(max=ENOUGH) + 1e-4).log()).sum() / present.sum().clamp(min=1)


def _drawn(
    firsts: Array, objects: Array, videos: Sequence[Array], rng: np.random.Generator
) -> tuple[Array, Array, list[list[Array]], Array]:
    """The views' frames, their shifts, their masks of the robot and the objects, and `targets`."""
    usual, pixels = np.median(firsts, axis=0).astype(np.uint8), firsts.shape[1] / 100
    targets = np.stack([_object_pixels(each, pixels, rng) for each in objects])
    shifts = rng.uniform(-SHIFT, SHIFT, (VIEWS * len(firsts), 2))
    frames, masks, in_all = [], [], objects.min(0)
    for row, shift in enumerate(pixels * shifts):
        view, start = divmod(row, len(firsts))
        frame, robot = firsts[start], np.zeros_like(objects[start])
        if view >= CLEAN_VIEWS:
            video = videos[int(rng.integers(len(videos)))]
            later = video[rng.integers(len(video))]
            its_objects = grown(differing(video[0], usual) + in_all > 0)
            robot = differing(later, video[0]) * (1 - its_objects)
            if view > CLEAN_VIEWS:  # where it passed by chance, it would seldom hide anything
                offset = _edge_to(robot, pixels * rng.choice(targets[start]), rng)
                later, robot = _shifted(later, offset), _shifted(robot, offset)
            frame = np.where(robot[..., None], later, frame)
        frames.append(_shifted(frame, shift))
        masks.append([_shifted(cv2.blur(robot, (5, 5)), shift), _shifted(objects[start], shift)])
    return np.stack(frames), shifts, masks, targets


def _views(
    shifts: Array,
    masks: list[list[Array]],
    targets: Array,
    shape: tuple[int, int],
    device: torch.device,
) -> _Views:
    small = [[cv2.resize(m, shape[::-1], interpolation=cv2.INTER_AREA) for m in p] for p in masks]
    covered, on_objects = torch.from_numpy(np.array(small)).flatten(2).unbind(1)
    patches = [_patches(changed) for _, changed in small[: CLEAN_VIEWS * len(targets)]]
    return _Views(
        torch.tensor(shifts).to(device, torch.float32),
        covered.to(device),
        on_objects.to(device),
        torch.from_numpy(np.stack(patches)).flatten(1).to(device, torch.long),
        torch.tensor(targets).to(device, torch.float32),
    )


def _patches(changed: Array) -> Array:
    cells = (changed > CHANGED_CELL).view(np.uint8)
    return cells * cv2.connectedComponents(cv2.dilate(cells, np.ones((2, 2))))[1]


def _edge_to(mask: Array, place: Array, rng: np.random.Generator) -> Array:
    """The shift in whole pixels that takes a random point on the mask's edge to `place`."""
    edge = np.argwhere(mask > cv2.erode(mask, np.ones((3, 3))))[:, ::-1]
    return (place - rng.choice(edge)).round() if len(edge) else np.zeros(2)


def _object_pixels(changed: Array, pixels: float, rng: np.random.Generator) -> Array:
    """A small marker gets as many as a large object."""
    density = cv2.GaussianBlur(changed, (0, 0), OBJECT_SIZE * pixels)
    weights = (changed / (density + 3e-3)).ravel().astype(float) + 1e-9
    picks = rng.choice(len(weights), TARGET_PIXELS, p=weights / weights.sum())
    return cell_centres(*changed.shape)[picks]


def _shifted(picture: Array, shift: Array) -> Array:
    size = picture.shape[1::-1]
    return cv2.warpAffine(picture, np.c_[np.eye(2), shift], size, borderMode=cv2.BORDER_REPLICATE)
