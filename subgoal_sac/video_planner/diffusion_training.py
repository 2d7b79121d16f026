"""Fits the diffusion model on what follows each moment of some aligned paths.

A few dozen paths cannot teach a network how plans depend on the objects, nor how to resume after a
slip. So it also learns those paths as the regression moves them to imagined situations.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from subgoal_sac.core import console, stopping
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Situation
from subgoal_sac.core.torch_seeds import seeded
from subgoal_sac.video_planner.demo_planner import moved_path, resumed_at
from subgoal_sac.video_planner.diffusion import NOISE_LEVELS, Denoiser, scheduler
from subgoal_sac.video_planner.drawing import KEYPOINT_STEP
from subgoal_sac.video_planner.planner import PlanSpace, condition
from subgoal_sac.video_planner.prior import NEAR_FUTURE, Prior

# Set by the follower's success on validation starts of the tasks that the method was tuned on.
COMPONENTS, BATCH, RATE = 48, 128, 4e-3
USUAL_PATHS = 50
REAL_SHARE = 0.15  # of a batch, where the regression teaches
IMAGINED, MOST_IMAGINED = 2, 20_000  # situations for each update, and in all
LEAD = 6  # waypoints that a plan has spare, for the way back to its path
MOMENT_STEP = 3.0  # waypoints on the timeline that count as one agent step of the arm
NEGLIGIBLE = 0.1  # agent steps
TOLD = 0.85  # of the paths go the way of the one that starts nearest
HEAVY = 0.25  # the signal under which noise is heavy


class _Examples(NamedTuple):
    conditions: Array
    plans: Array  # [examples, waypoints, row]


def fit_diffusion(
    prior: Prior, updates: int, rng: np.random.Generator, device: torch.device
) -> tuple[PlanSpace, Denoiser]:
    """It takes `updates` for each `USUAL_PATHS` paths, and no fewer."""
    sets, updates = [_real(prior)], round(updates * max(len(prior.paths) / USUAL_PATHS, 1))
    if prior.holds and updates:
        sets.append(_imagined(prior, min(IMAGINED * updates, MOST_IMAGINED), rng))
    shares = [REAL_SHARE, 1 - REAL_SHARE] if len(sets) > 1 else [1]
    sizes = [len(each.plans) for each in sets]
    conditions, plans = map(np.concatenate, zip(*sets, strict=True))
    with seeded(rng):
        space, codes = _principal_components(plans, prior)
        network = Denoiser(conditions.shape[1], codes.shape[1])
    network.centre.copy_(torch.from_numpy(conditions.mean(0)))
    network.spread.copy_(torch.from_numpy(conditions.std(0).clip(0.5)))
    chances = np.repeat(np.divide(shares, sizes), sizes)
    batches = rng.choice(len(codes), (updates, BATCH), p=chances)
    _train(network.to(device), torch.tensor(conditions).float(), codes, batches, rng)
    return space, network.cpu()


def _real(prior: Prior) -> _Examples:
    now = np.arange(prior.end + 1)
    poses, keypoints = prior.paths[:, now], prior.tracks[:, now]
    done = np.broadcast_to(np.where(now, now / prior.end, -1), poses.shape[:2])
    given = condition(prior, poses, poses - prior.paths[:, (now - 1).clip(0)], keypoints, done)
    plans = [
        _rows(prior, path[time], path[time:], track[time:], np.arange(time, len(path)))
        for path, track in zip(prior.paths, prior.tracks, strict=True)
        for time in now
    ]
    return _Examples(np.concatenate(given), np.stack(plans))


def _imagined(prior: Prior, count: int, rng: np.random.Generator) -> _Examples:
    """Half are starts. In the others, the hand is off its path, and may have lost its object."""
    conditions, plans, arm = [], [], prior.scale > 0
    steps = np.divide(1, prior.scale, out=np.zeros(len(arm)), where=arm)
    told, by_way = _starts_tell_the_way(prior), prior.peers.argmax(1).argsort(kind="stable")
    opposite = np.roll(by_way, len(by_way) // 2)[by_way.argsort()]
    for index, demo in enumerate(rng.integers(len(prior.paths), size=count)):
        stopping.check()
        time = index % 2 * int(rng.integers(prior.end + 1))
        left_at = int(rng.choice([0, time, int(rng.integers(time + 1))], p=[0.4, 0.4, 0.2]))
        spread = np.linalg.cholesky(prior.fit(left_at).covariance) * rng.uniform(0, 1.2)
        start = demo if left_at or told else rng.integers(len(prior.paths))
        keypoints = prior.tracks[start, left_at].ravel() + spread @ rng.standard_normal(len(spread))
        keypoints = keypoints.reshape(-1, 2)
        path, off = prior.paths[demo], rng.uniform(0, 1.5 if index % 2 else 0.3)
        pose = path[time] + off * steps * rng.standard_normal(len(arm))
        velocity, done = np.zeros(len(arm)), None
        if index % 2:
            velocity = rng.random() * (path[time] - path[max(time - 1, 0)])
            velocity += 0.5 * steps * rng.standard_normal(len(arm))
            done = prior.progress[time]
        seen, blank = np.ones(len(keypoints), bool), np.zeros(0)
        situation = Situation(blank, blank, pose, velocity, keypoints, seen, progress=done)
        place, known = resumed_at(prior, situation), np.array(-1 if done is None else done)
        # Shown one way from each start, it would learn by heart which that was.
        for way in [demo] if told or index % 2 else [demo, opposite[demo]]:
            plans.append(_rows(prior, pose, *moved_path(prior, situation, place, way)))
            conditions.append(condition(prior, pose, velocity, keypoints, known))
    return _Examples(np.stack(conditions), np.stack(plans))


def _starts_tell_the_way(prior: Prior) -> bool:
    """If they do not, a network that learned each way only near its own starts would think so."""
    starts = prior.fit(0).inputs
    nearest = np.linalg.norm(starts[:, None] - starts, axis=2).argsort(1, kind="stable")[:, :2]
    return bool(np.take_along_axis(prior.peers, nearest, 1).all(1).mean() >= TOLD)


def _rows(prior: Prior, pose: Array, poses: Array, keypoints: Array, moments: Array) -> Array:
    """A plan as `PlanSpace` has it, from the hand's present `pose`."""
    moves = (keypoints - keypoints[0]).reshape(len(poses), -1)
    states = np.concatenate([poses - pose * (prior.scale > 0), moves], axis=1)
    if prior.object_frame:
        states = states @ prior.object_frame.turn(keypoints[0])
    rows = np.concatenate([states, moments[:, None]], axis=1, dtype=np.float32)
    return rows.take(np.arange(len(prior.progress) + LEAD), axis=0, mode="clip")


def _principal_components(plans: Array, prior: Prior) -> tuple[PlanSpace, Tensor]:
    """The length of a code is in agent steps: the root mean square over a plan's waypoints."""
    count = prior.tracks[0, 0].size
    keypoints = np.full(count, 1 / KEYPOINT_STEP / max(count, 1) ** 0.5)
    units = np.r_[
        np.where(prior.scale > 0, prior.scale * prior.trust, 1), keypoints, 1 / MOMENT_STEP
    ]
    # Of a plan that is soon sampled again, the near future counts most.
    weights = np.exp(-3 * (not prior.holds) * np.arange(plans.shape[1]) / NEAR_FUTURE)
    weights = weights[:, None] / np.linalg.norm(weights) * units
    mean = plans.mean(0)
    centred = torch.from_numpy(plans - mean).flatten(1)
    weighted = centred * torch.tensor(weights).float().flatten()
    _, singular, axes = torch.svd_lowrank(weighted, min(2 * COMPONENTS, *weighted.shape), niter=3)
    kept = min(COMPONENTS, max(int((singular > 1e-3 * singular[0]).sum()), 1))
    codes = weighted @ axes[:, :kept]
    basis = (codes / (codes.square().sum(0) + 1e-9)).T @ centred
    return PlanSpace(mean, basis.unflatten(1, mean.shape).numpy()), codes


def _train(
    network: Denoiser, conditions: Tensor, codes: Tensor, batches: Array, rng: np.random.Generator
) -> None:
    ddim, device = scheduler(), network.centre.device
    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.95), fused=True)
    shown = console.track(batches, "Diffusion model", len(batches), "updates", transient=True)
    for update, rows in enumerate(shown):
        stopping.check()
        levels, clean = torch.from_numpy(rng.integers(NOISE_LEVELS, size=BATCH)), codes[rows]
        noise = torch.from_numpy(rng.standard_normal(clean.shape, np.float32))
        noisy, signal = (
            ddim.add_noise(clean, noise, levels),
            ddim.alphas_cumprod[levels, None].sqrt(),
        )
        given = (each.to(device) for each in (conditions[rows], noisy, signal))
        # By an error's size, and not its square, a rare slip cannot spoil the precision of a grasp.
        # Under heavy noise it is the square again, or the likelier of two ways would always win.
        errors = torch.stack(network.halves(*given)) - clean.to(device)
        heavy = torch.stack([torch.ones(BATCH), signal[:, 0] < HEAVY]).to(device)
        soft = NEGLIGIBLE + heavy * errors.detach().norm(dim=-1).max()
        loss = (errors.square().sum(-1) + soft.square()).sqrt().mean()
        optimiser.param_groups[0]["lr"] = RATE * min((update + 1) / 30, 1 - update / len(batches))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
