"""Teaches a planner from clips of keyframes. Training survives a stop, and its result is cached."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch
from torch import Tensor

from subgoal_sac.config import PlannerConfig
from subgoal_sac.core import seeds
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Clips
from subgoal_sac.utils import console, stopping, storage, tensor_files
from subgoal_sac.utils.precision import fastest_precision
from subgoal_sac.video_planner.pixels import pixel_planner as model
from subgoal_sac.video_planner.pixels.pixel_planner import VideoPlanner
from subgoal_sac.video_planner.pixels.scene import as_channels, deviations

SAVE_EVERY = 100
WARM_UP_UPDATES = 20
PURE_NOISE_SHARE = 0.5  # a plan of few steps is mostly decided by the first
SHIFTED_SHARE = 0.5  # shifts help where demos are sparse, and blur where they are dense
PROGRESS = "progress.pt"
NOT_SHAPING = {"model", "duration", "source", "pipeline_options", "sampling_steps"}
NOT_SHAPING |= {"overshoot", "cache_dir"}

Callback = Callable[[VideoPlanner, int, float], None]  # the averaged planner, its updates, the loss


def fingerprint(clips: Clips, config: PlannerConfig) -> str:
    shaping = config.model_dump(exclude=NOT_SHAPING)
    settings = [model.FORMAT_VERSION, shaping, clips.frames.shape, clips.texts, clips.modes]
    return storage.fingerprint(settings, clips.frames.tobytes())


def changed_keys(config: PlannerConfig) -> str:
    """Those of the pixel model that are not at their defaults."""
    changed = config.model_dump(
        exclude=NOT_SHAPING - {"sampling_steps"} | {"text_encoder"}, exclude_defaults=True
    )
    return ", ".join(f"planner.{key}" for key in changed)


def planner_from_demos(
    clips: Clips,
    config: PlannerConfig,
    device: torch.device,
    folder: Path | None = None,
    callback: Callback | None = None,
) -> VideoPlanner:
    """It depends on no run's seed, so all runs with these demos share it."""
    folder = folder or Path(config.cache_dir, fingerprint(clips, config))
    with storage.exclusive(folder, wait=True):
        if not (folder / model.MANIFEST).exists():
            planner = VideoPlanner.untrained(clips, config).to(device)
            fit(planner, clips, config, folder / PROGRESS, callback)
            planner.save(folder)
            (folder / PROGRESS).unlink(missing_ok=True)
        return VideoPlanner.load(folder).to(device)


def fit(
    planner: VideoPlanner,
    clips: Clips,
    config: PlannerConfig,
    progress: Path,
    callback: Callback | None = None,
) -> None:
    """Keeps its place in `progress`, and leaves the planner with its averaged weights."""
    key, weights = fingerprint(clips, config), list(planner.unet.parameters())
    small, updates = model.shrink(clips.frames, config.image_size), config.updates
    modes = clips.modes or [0] * len(small)
    # Not fused: that kernel needs gradients laid out as their weights are.
    optimiser = torch.optim.AdamW(weights, betas=(0.9, 0.99), foreach=True)
    average: Any = diffusers.EMAModel(weights, config.ema_decay, foreach=True)
    parts = {"weights": planner.unet, "optimiser": optimiser, "average": average}
    if progress.exists() and (saved := tensor_files.load(progress))["key"] == key:
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        average.to(planner.unet.device)
    first = average.optimization_step
    with stopping.deferred():
        for update in console.track(range(first, updates), "Planner", updates, "updates", first):
            rng = seeds.generator(seeds.Stream.PLANNER, update)
            rate = min((update + 1) / WARM_UP_UPDATES, math.cos(math.pi / 2 * update / updates))
            optimiser.param_groups[0]["lr"] = config.lr * rate
            rows = rng.integers(len(small), size=config.batch_size)
            batch = Clips(small[rows], [clips.texts[r] for r in rows], [modes[r] for r in rows])
            loss = denoising_loss(planner, batch, config.shift, rng)
            if not loss.isfinite():
                raise UserError("The planner's loss is not finite. Lower planner.lr and resume.")
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            average.step(weights)
            due = (update + 1) % SAVE_EVERY == 0 or update + 1 == updates
            if due and callback:
                average.store(weights)
                average.copy_to(weights)
                callback(planner, update + 1, loss.item())
                average.restore(weights)
            if due or stopping.received:
                state = {name: part.state_dict() for name, part in parts.items()}
                tensor_files.save({"key": key, **state}, progress)
                stopping.check()
    average.copy_to(weights)


def denoising_loss(
    planner: VideoPlanner, clips: Clips, shift: int, rng: np.random.Generator
) -> Tensor:
    scene, device, count = planner.scene, planner.unet.device, len(clips.texts)
    pixels, offsets = as_channels(clips.frames, device), rng.integers(-shift, shift + 1, 2)
    offsets *= rng.random() < SHIFTED_SHARE
    rows = zip(clips.frames, clips.texts, clips.modes, strict=True)
    guess = torch.cat([planner.guess(clip[0], text, mode) for clip, text, mode in rows])
    parts = scene.condition(pixels), deviations(pixels, guess), scene.spread
    given, clean, spread = (part.roll(offsets.tolist(), (2, 3)) for part in parts)
    drawn = rng.integers(model.NOISE_LEVELS, size=count)
    drawn[rng.random(count) < PURE_NOISE_SHARE] = model.NOISE_LEVELS - 1
    levels = torch.from_numpy(drawn).to(device)
    noise = torch.from_numpy(rng.standard_normal(clean.shape, np.float32)).to(device)
    noisy = planner.scheduler.add_noise(clean, noise, levels)
    with torch.autocast(device.type, enabled=fastest_precision(device) == torch.bfloat16):
        denoised = planner.denoise(given, noisy, levels, planner.code(clips.texts))
    return (spread * denoised - clean).square().mean()
