"""Fits the frame model on videos whose poses and keypoints are known."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from subgoal_sac.config import PlannerConfig
from subgoal_sac.core import console, stopping
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import repeatable
from subgoal_sac.core.images import resize
from subgoal_sac.core.torch_seeds import seeded
from subgoal_sac.video_planner.drawing import KEYPOINT_STEP, Views
from subgoal_sac.video_planner.frame_model import BLOB, FrameModel, FrameSize, composed

TIE = 5.0  # of 255: layers whose errors differ by less are about as good
REFERENCES = 600  # frames that a policy carries
FROM_START = 0.7  # of the examples are drawn from an episode's first frame, as most plans are
TWINS = 0.15  # of the examples may draw on their own episode
NEAR_OBJECTS = 3.0  # times the weight of other pixels is added there, since objects are small


def fit_frames(
    videos: Sequence[Views],
    before: FrameModel | None,
    rates: Array,
    config: PlannerConfig,
    rng: np.random.Generator,
    device: torch.device,
) -> tuple[FrameModel, Views]:
    """Updates a copy of `before` once at each learning rate. Returns it with its references."""
    seen = Views(*map(np.concatenate, zip(*videos, strict=True)))
    episodes = np.repeat(np.arange(len(videos)), [len(video.frames) for video in videos])
    firsts = np.searchsorted(episodes, episodes)
    kept = _spread_out(seen, firsts, REFERENCES)
    model = deepcopy(before) if before else _untrained(seen, config, rng)
    model.background.copy_(torch.tensor(np.median(seen.frames[kept[::4]], 0)).permute(2, 0, 1))
    height, width = seen.frames.shape[1:3]
    rows = min(config.image_size, height)
    small = seen._replace(frames=resize(seen.frames, rows, rows * width // height))
    references = small.take(kept)
    optimiser = torch.optim.Adam(model.to(device).parameters(), betas=(0.9, 0.95), fused=True)
    shown = console.track(rates, "Frame model", len(rates), "updates", transient=True)
    for update, rate in enumerate(shown):
        stopping.check()
        targets = rng.integers(len(episodes), size=config.batch_size)
        earlier = rng.random(len(targets)) * (rng.random(len(targets)) > FROM_START)
        present = firsts[targets] + (earlier * (targets - firsts[targets])).astype(int)
        wanted = small.take(targets)
        # A new episode finds none of its own frames among the references, though it may find twins.
        strange = rng.random((len(targets), 1)) > TWINS
        barred = np.where(strange & (episodes[targets, None] == episodes[kept]), np.inf, 0)
        sources = references.sources(small.take(present), wanted.poses, wanted.keypoints, barred)
        given = [torch.from_numpy(each).to(device).float() for each in (*sources, *wanted)]
        optimiser.param_groups[0]["lr"] = rate * min((update + 1) / 10, 1)
        optimiser.zero_grad()
        with repeatable(device):
            layers, shares = model.layers(*given[:3], *given[4:])
            loss = _loss(composed(layers, shares), given[3], given[5]) + _choice_loss(
                layers, shares, given[3]
            )
            loss.backward()
        if not loss.isfinite():
            raise UserError("The frame model's loss is not finite. Lower planner.lr and resume.")
        optimiser.step()
    return model.cpu(), seen.take(kept)


def _loss(drawn: Tensor, real: Tensor, keypoints: Tensor) -> Tensor:
    """Small errors count by their square, and large ones by their size, which keeps edges sharp."""
    height, width = real.shape[1:3]
    down, across = ((torch.arange(n).to(real) + 0.5) * 100 / height for n in (height, width))
    y, x = (
        (-((axis - at[..., None]) / BLOB).square() / 2).exp()
        for axis, at in ((down, keypoints[..., 1]), (across, keypoints[..., 0]))
    )
    weights = 1 + NEAR_OBJECTS * (y.mT @ x).clamp(max=1)
    errors = torch.nn.functional.smooth_l1_loss(drawn, real, reduction="none", beta=40)
    return (weights[..., None] * errors).mean()


def _choice_loss(layers: Tensor, log_shares: Tensor, real: Tensor) -> Tensor:
    """Without it, a layer that is never shown gets no gradient, and never comes to be shown."""
    errors = (layers.detach() - real.permute(0, 3, 1, 2)[:, None]).abs().mean(2)
    return -((-errors / TIE).softmax(1) * log_shares).sum(1).mean()


def _untrained(seen: Views, config: PlannerConfig, rng: np.random.Generator) -> FrameModel:
    with seeded(rng):
        model = FrameModel(FrameSize.of(seen, config))
    model.centre.copy_(torch.from_numpy(seen.poses.mean(0)))
    model.spread.copy_(torch.from_numpy(seen.poses.std(0).clip(0.5)))
    return model


def _spread_out(seen: Views, firsts: Array, count: int) -> Array:
    """The indices of up to `count` views, by farthest-point sampling."""
    moved = 1.0 * (np.linalg.norm(seen.keypoints - seen.keypoints[firsts], axis=2) > KEYPOINT_STEP)
    chosen, nearest = [len(seen.poses) - 1], np.full(len(seen.poses), np.inf)
    while len(chosen) < count:
        last = seen.take(np.array(chosen[-1:]))
        robot, objects = seen.distances(last.poses, last.keypoints, moved[chosen[-1:]])
        nearest = np.minimum(nearest, (robot + objects / 8)[0])
        if not nearest.any():
            break
        chosen.append(int(nearest.argmax()))
    return np.sort(chosen)
