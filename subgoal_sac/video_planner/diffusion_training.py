"""Fits the subgoal diffusion model on every moment of the demos."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import swa_utils

from subgoal_sac.config import DiffusionConfig
from subgoal_sac.core.arrays import Array
from subgoal_sac.utils import stopping
from subgoal_sac.utils.hardware import CPU
from subgoal_sac.video_planner.diffusion import (
    HORIZON,
    SubgoalDiffusion,
    preconditioning,
)
from subgoal_sac.video_planner.prior import Prior

# The network is about the largest that a CPU core fits in a minute or two. Nothing was searched.
COMPONENTS, WIDTH, DEPTH, BATCH, RATE, AVERAGING = 16, 256, 3, 256, 2e-3, 0.99
# Percent of the frame's height that count as one agent step of the arm. With no prior, the tracker
# does not go by the keypoints, so they leave most components to the arm.
KEYPOINTS_STEP, UNTRACKED_STEP = 2.0, 8.0
USEFUL_PRIOR = 0.5  # the share of some reading's coming motion that the regression must explain
HELD_OUT = 8  # one demo in this many tells when to stop
EPOCHS = 200  # where none is held out
CHECK_EVERY, CHECKED = 100, 2048  # updates, and examples


def fit_diffusion(
    prior: Prior, config: DiffusionConfig, rng: np.random.Generator, device: torch.device = CPU
) -> SubgoalDiffusion:
    conditions, motions, residuals = _examples(prior)
    missed, moved = (np.square(x).sum((0, 1, 2))[: len(prior.scale)] for x in (residuals, motions))
    has_prior = bool((missed <= (1 - USEFUL_PRIOR) * moved)[prior.scale > 0].any())
    # A prior's gripper commands are kept as they are.
    count = motions.shape[-1] - len(prior.scale)
    poses = np.where(prior.scale > 0, prior.scale, not has_prior)
    step = KEYPOINTS_STEP if has_prior else UNTRACKED_STEP
    units = np.r_[poses, np.full(count, (max(count, 1) * step**2) ** -0.5)]
    targets = residuals if has_prior else motions
    mean = targets.mean((0, 1)) * (units > 0) * (not has_prior)
    rows = ((targets - mean) * units).reshape(*targets.shape[:2], -1)
    _, singular, axes = np.linalg.svd(np.concatenate(rows), full_matrices=False)
    spreads = singular[:COMPONENTS] / (rows.shape[0] * rows.shape[1]) ** 0.5 + 1e-6
    size = spreads[:4].mean()
    codes, variances = rows @ axes[:COMPONENTS].T / size, (spreads / size) ** 2
    basis = size * axes[:COMPONENTS].reshape(-1, *mean.shape) / np.where(units, units, np.inf)
    centre, spread = conditions.mean((0, 1)), conditions.std((0, 1)).clip(0.5)
    # A correction to the prior must hold on other demos. With no prior, the best held-out loss
    # comes long before the best plans.
    held_out = (np.arange(len(codes)) % HELD_OUT == HELD_OUT - 1) & has_prior
    updates = config.updates * held_out.any()
    if not has_prior:
        updates = min(config.updates, EPOCHS * codes[..., 0].size // BATCH)
    standard = (conditions - centre) / spread
    layers = _train(standard, codes, variances, held_out, updates, rng, device)
    weights = [layer.weight.detach().cpu().numpy().T.copy() for layer in layers]
    biases = [layer.bias.detach().cpu().numpy() for layer in layers]
    return SubgoalDiffusion(mean, basis, variances, centre, spread, weights, biases, has_prior)


def _examples(prior: Prior) -> tuple[Array, Array, Array]:
    """`[demos, moments, ...]`: the condition, the motion that follows, and the prior's miss."""
    moments, length = np.arange(prior.end + 1), prior.paths.shape[1]
    poses, keypoints = prior.paths[:, moments], prior.tracks[:, moments]
    velocities = poses - prior.paths[:, (moments - 1).clip(0)]
    states = np.concatenate([prior.paths, prior.tracks.reshape(len(poses), length, -1)], axis=2)
    ahead = (moments[:, None] + np.arange(1, HORIZON + 1)).clip(max=length - 1)
    relative = np.r_[prior.scale > 0, np.ones(states.shape[2] - len(prior.scale))]
    motions = states[:, ahead] - (relative * states[:, moments])[:, :, None]
    conditions = prior.condition(poses, velocities, keypoints)
    if prior.object_frame:
        motions = motions @ prior.object_frame.turn(keypoints)
        return conditions, motions, motions
    residuals = np.zeros_like(motions)
    for mode in np.unique(prior.modes):
        for time in moments:
            fit = prior.fit(int(mode), int(time))
            residuals[fit.rows, time] = fit.residuals[:, ahead[time] - time]
    return conditions, motions, residuals


def _train(
    conditions: Array,
    codes: Array,
    variances: Array,
    held_out: Array,
    updates: int,
    rng: np.random.Generator,
    device: torch.device,
) -> list[nn.Linear]:
    """It stops once the demos that are `held_out` no longer gain, if there are any."""
    sizes = [conditions.shape[2] + len(variances) + 1, *[WIDTH] * DEPTH, len(variances)]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(2**32)))
        layers = [nn.Linear(*pair).to(device) for pair in pairwise(sizes)]
    nn.init.zeros_(layers[-1].weight), nn.init.zeros_(layers[-1].bias)
    network = nn.Sequential(*(part for layer in layers for part in (layer, nn.SiLU())))[:-1]
    average = swa_utils.AveragedModel(
        network, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(AVERAGING)
    )
    optimiser = torch.optim.AdamW(network.parameters(), RATE, fused=True)

    def batch(demos: Array, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """The network's inputs, the factor on its outputs, and what those should then be."""
        picks = rng.choice(np.flatnonzero(demos), count), rng.integers(codes.shape[1], size=count)
        level, clean = np.sqrt(rng.random((count, 1))), codes[picks]
        noisy = (1 - level) * clean + level * rng.standard_normal(clean.shape)
        skip, gain = preconditioning(variances, level)
        inputs = np.c_[conditions[picks], (1 - level) * noisy, 4 * level - 2]
        wanted = clean - skip * noisy
        parts = [torch.tensor(x, dtype=torch.float32).to(device) for x in (inputs, gain, wanted)]
        return parts[0], parts[1], parts[2]

    def loss(model: nn.Module, inputs: Tensor, gain: Tensor, wanted: Tensor) -> Tensor:
        return (gain * model(inputs) - wanted).square().mean()

    def step() -> None:
        stopping.check()
        optimiser.zero_grad()
        loss(network, *batch(~held_out, BATCH)).backward()
        optimiser.step()

    if not held_out.any():
        for update in range(updates):
            optimiser.param_groups[0]["lr"] = RATE * np.cos(np.pi / 2 * update / updates) ** 2
            step()
        return layers
    checked, best = (
        batch(held_out, CHECKED),
        {k: x.clone() for k, x in network.state_dict().items()},
    )
    least, best_update = loss(network, *checked).item(), 0
    for update in range(1, updates + 1):
        step()
        average.update_parameters(network)
        if update % CHECK_EVERY == 0:
            if (error := loss(average, *checked).item()) < least:
                best = {name: x.clone() for name, x in average.module.state_dict().items()}
                least, best_update = error, update
            elif update >= 1.5 * best_update + 2 * CHECK_EVERY:
                break
    network.load_state_dict(best)
    return layers
