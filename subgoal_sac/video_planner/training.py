"""Teaches a planner from clips of keyframes. Training survives a stop, and its result is cached."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from subgoal_sac import seeds, stopping, storage, tensor_files
from subgoal_sac.config import PlannerConfig
from subgoal_sac.errors import UserError
from subgoal_sac.records import Array
from subgoal_sac.video_planner import planner as model
from subgoal_sac.video_planner.planner import VideoPlanner

SAVE_EVERY = 100
WARM_UP_UPDATES = 20


def planner_from_demos(clips: Array, config: PlannerConfig, device: torch.device) -> VideoPlanner:
    """It depends on no run's seed, so all runs with these demos share it."""
    shaping = config.model_dump(include={"image_size", "width", "batch_size", "lr", "demo_updates"})
    key = storage.fingerprint([model.FORMAT_VERSION, shaping, clips.shape], clips.tobytes())
    folder = Path(config.cache_dir, key)
    with storage.exclusive(folder, wait=True):
        if not (folder / model.MANIFEST).exists():
            planner = VideoPlanner.untrained(clips.shape[1], config.image_size, config.width)
            planner.unet.to(device)
            progress = folder / "progress.pt"
            fit(planner, clips, config, config.demo_updates, progress, "Planner, on demos")
            planner.save(folder)
            progress.unlink(missing_ok=True)
        planner = VideoPlanner.load(folder)
    planner.unet.to(device)
    return planner


def fit(
    planner: VideoPlanner,
    clips: Array,
    config: PlannerConfig,
    updates: int,
    progress: Path,
    title: str,
) -> None:
    """Trains on `[clips, keyframes, height, width, 3]`, keeping its place in `progress`."""
    key = storage.fingerprint([config.model_dump(exclude={"cache_dir"}), updates], clips.tobytes())
    # Not fused: that kernel needs gradients laid out as their weights are.
    optimiser = torch.optim.AdamW(planner.unet.parameters(), betas=(0.9, 0.99), foreach=True)
    done = 0
    if progress.exists() and (saved := tensor_files.load(progress))["key"] == key:
        planner.unet.load_state_dict(saved["weights"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["done"]

    def save() -> None:
        state = {"weights": planner.unet.state_dict(), "optimiser": optimiser.state_dict()}
        tensor_files.save({"key": key, "done": done, **state}, progress)

    with stopping.deferred():
        for update in trange(done, updates, initial=done, total=updates, desc=title, mininterval=1):
            rng = seeds.generator(seeds.Stream.PLANNER, update)
            rate = min((update + 1) / WARM_UP_UPDATES, math.cos(math.pi / 2 * update / updates))
            optimiser.param_groups[0]["lr"] = config.lr * rate
            batch = clips[rng.integers(len(clips), size=config.batch_size)]
            loss = denoising_loss(planner, batch, rng)
            if not loss.isfinite():
                raise UserError("The planner's loss is not finite. Lower planner.lr and resume.")
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(planner.unet.parameters(), 1.0)
            optimiser.step()
            done = update + 1
            try:
                stopping.check()
            except stopping.Stopped:
                save()
                raise
            if done % SAVE_EVERY == 0:
                save()


def denoising_loss(planner: VideoPlanner, clips: Array, rng: np.random.Generator) -> Tensor:
    folded = planner.fold(clips)
    first, future = folded[:, : model.FRAME_CHANNELS], folded[:, model.FRAME_CHANNELS :]
    changes = future - first.repeat(1, clips.shape[1] - 1, 1, 1)
    noise = torch.from_numpy(rng.standard_normal(changes.shape, np.float32)).to(first.device)
    levels = torch.from_numpy(rng.integers(model.NOISE_LEVELS, size=len(clips))).to(first.device)
    noisy = planner.scheduler.add_noise(changes, noise, levels)
    return (planner.denoise(first, noisy, levels) - changes).square().mean()
