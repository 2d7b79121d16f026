"""Teaches a diffusion policy from demos with actions."""

import copy
from typing import Any

import numpy as np
import torch

from subgoal_sac.config import Config
from subgoal_sac.core import console, seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.core.states import to_state
from subgoal_sac.datasets import demo_sets
from subgoal_sac.datasets.demo_actions import checked_actions, window
from subgoal_sac.evaluation.policies.chunk_diffusion import ChunkDiffusion
from subgoal_sac.perception.encoders import projection

WIDTH = 256
BATCH = 128
EARLY = 1 / 3  # of training; those weights are the samplers' weak policy
INPUT_NOISE = {"image": 0.3, "low_dim": 0.03}


def clone(
    env_name: str,
    config: Config,
    hardware: Hardware,
    observation: str,
    history: int,
    horizon: int,
    updates: int,
    seed: int,
) -> dict[str, Any]:
    """What `cloned.write` stores."""
    encoder, scale = None, projection.IDENTITY
    with demo_sets.opened(config, env_name) as (demo_set,):
        demos = demo_set.demos
        assert demos.live
        spec = demos.live.spec
        actions = [spec.from_unit(checked_actions(demo, spec)) for demo in demos]
        if observation == "image":
            encoder = demo_sets.encoder_from_demos([demo_set], config, hardware)
            seen = [encoder.features(demo.frames) for demo in demos]
        else:
            states = [demos.low_dim(source) for source in demos.sources]
            scale = projection.standardisation(np.concatenate(states))
            seen = [scale(rows) for rows in states]
    every = np.concatenate(actions)
    used = EnvSpec(every.min(axis=0), every.max(axis=0))
    histories = np.concatenate([window(rows[:-1], np.arange(1 - history, 1)) for rows in seen])
    chunks = np.concatenate([window(used.to_unit(rows), np.arange(horizon)) for rows in actions])
    shape = [history, histories.shape[2], horizon, chunks.shape[2], WIDTH]
    torch.manual_seed(seeds.generator(seeds.Stream.CLONING, seed).integers(2**32))
    network = ChunkDiffusion(*shape)
    early = _fit(network, histories, chunks, updates, INPUT_NOISE[observation])
    return {
        "env_name": env_name,
        "config": config.model_dump(),
        "senses": encoder and encoder.state(),
        "scale": to_state(scale),
        "bounds": np.stack([used.low, used.high]),
        "shape": shape,
        "weights": network.state_dict(),
        "early_weights": early,
    }


def _fit(
    network: ChunkDiffusion, histories: Array, chunks: Array, updates: int, noise: float
) -> dict[str, Any]:
    inputs, targets = torch.from_numpy(histories).float(), torch.from_numpy(chunks).float()
    optimiser = torch.optim.AdamW(network.parameters(), lr=1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    for update in console.track(range(updates), "Cloning", updates, "updates"):
        if update == int(EARLY * updates):
            early = copy.deepcopy(network.state_dict())
        rows = torch.randint(len(inputs), (BATCH,))
        optimiser.zero_grad()
        network.loss(
            inputs[rows] + noise * torch.randn_like(inputs[rows]), targets[rows]
        ).backward()
        optimiser.step()
        schedule.step()
    return early
