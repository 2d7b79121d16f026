"""Teaches keypoints how their objects look while they are held, pushed, turned or half hidden.

A detector that knows only first frames still responds faintly there. A whole video tells which of
its faint responses lie on one path from a clear start, and the detector then learns from those.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from subgoal_sac.core.arrays import Array
from subgoal_sac.perception.heatmaps import SAMPLES, Encode, Heatmaps, confidence_loss
from subgoal_sac.perception.keypoints import WINDOW, KeypointDetector

# Set by the error against the true place of soccer's ball.
ROUNDS, UPDATES, BATCH = 3, 120, 12
PIXELS = 1400 * 112**2  # of all the frames that it learns from; their maps take 0.6 GB
# How an object moves between two frames: each share of the time, with a spread of that many percent
# of the frame's height, as are the other lengths here.
MOTIONS = {0.3: 0.1, 0.5: 1.8, 0.2: 4.5}
JUMP = 1e-8  # the chance of turning up in any other cell
UNSEEN = 2e-3  # the likelihood of a cell without a response
CERTAIN, BLUR = 1.7, 0.9  # the widest posterior that is a label, and the spread of its target


def refitted(
    detector: KeypointDetector,
    demos: Sequence[Array],
    own: Sequence[Array],
    encode: Encode,
    rng: np.random.Generator,
    device: torch.device,
) -> KeypointDetector:
    """Demos alone would teach it that the object is wherever the fingers close. The robot's `own`
    videos also show them miss. Plans rest on its readings of first frames, so it keeps to those."""
    videos = _chosen(demos, own, rng)
    frames, starts = np.concatenate(videos), np.cumsum([0, *map(len, videos)])
    heatmaps = Heatmaps(frames, encode, len(detector.on_objects), rng, device)
    heatmaps.begin_with(detector)
    with torch.no_grad():
        logits = heatmaps(torch.as_tensor(starts[:-1], device=device))
    anchors, in_view = heatmaps.read(logits), logits.logsumexp(-1) > 0
    for _ in range(ROUNDS):
        spans = zip(starts[:-1], starts[1:], in_view.cpu().numpy(), strict=True)
        found = [_in_hindsight(heatmaps, slice(first, end), seen) for first, end, seen in spans]
        places, known = (torch.cat(each) for each in zip(*found, strict=True))
        places[starts[:-1]] = anchors
        known[starts[:-1]] &= in_view
        known &= torch.as_tensor(detector.on_objects, device=device)
        _learn(heatmaps, places, known, starts[:-1], rng)
    return heatmaps.detector(detector.on_objects)


def _chosen(demos: Sequence[Array], own: Sequence[Array], rng: np.random.Generator) -> list[Array]:
    """Whole videos of each kind while there is room, and then first frames alone."""
    chosen = []
    for videos in demos, own:
        room = PIXELS / 2
        for index in rng.permutation(len(videos))[:SAMPLES]:
            chosen.append(videos[index][: None if room > 0 else 1])
            room -= chosen[-1][..., 0].size
    return chosen


@torch.no_grad()
def _in_hindsight(heatmaps: Heatmaps, video: slice, in_view: Array) -> tuple[Tensor, Tensor]:
    """Each keypoint's place `[time, keypoints, 2]`, and whether that is certain.

    The paths of those that are `in_view` in the first frame begin where they are seen.
    """
    logits = heatmaps(video)
    responses = logits.sigmoid().mT.unflatten(1, heatmaps.shape).cpu().numpy()
    likelihoods = responses + UNSEEN
    likelihoods[0] = responses[0] + np.where(in_view, 1e-12, UNSEEN)
    posterior = logits.new_tensor(smoothed_paths(likelihoods)).flatten(1, 2).mT
    centres, read = heatmaps.centres, heatmaps.read(logits)
    mean = posterior @ centres
    spread = posterior @ centres.square().sum(1) - mean.square().sum(-1)
    # Where the detector is right, its own reading is the finer one.
    right = ((read - mean).norm(dim=-1) < BLUR) & (logits.amax(-1) > 0)
    return torch.where(right[..., None], read, mean), spread < CERTAIN**2


def smoothed_paths(likelihoods: Array) -> Array:
    """The posterior `[time, height, width, keypoints]` of a random walk, by forward-backward."""
    cells = likelihoods.shape[1] / 100

    def moved(belief: Array) -> Array:
        blurs = [x * cv2.GaussianBlur(belief, (0, 0), far * cells) for x, far in MOTIONS.items()]
        return np.sum(blurs, axis=0).reshape(belief.shape) + JUMP

    def normalised(belief: Array) -> Array:
        return belief / belief.sum((-3, -2), keepdims=True)

    forward, backward = [normalised(likelihoods[0])], [np.ones_like(likelihoods[0])]
    for earlier, later in zip(likelihoods[1:], likelihoods[:0:-1], strict=True):
        forward.append(normalised(moved(forward[-1]) * earlier))
        backward.append(moved(normalised(backward[-1] * later)))
    return normalised(np.stack(forward) * np.stack(backward[::-1]))


def _learn(
    heatmaps: Heatmaps, places: Tensor, known: Tensor, firsts: Array, rng: np.random.Generator
) -> None:
    def loss(_: float) -> Tensor:
        drawn = np.r_[rng.choice(firsts, BATCH // 4), rng.integers(len(places), size=BATCH)]
        rows = torch.as_tensor(drawn[:BATCH], device=places.device)
        logits, wanted = heatmaps(rows), places[rows]
        gaps = torch.cdist(wanted, heatmaps.centres[None]).square()
        targets, total = (-gaps / (2 * BLUR**2)).softmax(-1), logits.logsumexp(-1)
        entropy = total - (targets * logits).sum(-1)
        share = (logits.softmax(-1) * (gaps < (WINDOW / 2) ** 2)).sum(-1)
        confident = confidence_loss(total, share)
        misses = (heatmaps.read(logits) - wanted + 1e-6).norm(dim=-1).clamp(max=CERTAIN)
        return (known[rows] * (entropy + 0.3 * confident + misses)).mean()

    heatmaps.fit(loss, np.arange(UPDATES) / UPDATES)
