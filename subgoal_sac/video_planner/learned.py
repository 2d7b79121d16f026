"""One task's diffusion model and frame model: how they are fitted together, and stored."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from subgoal_sac.config import Config, DiffusionConfig
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.hardware import at_once
from subgoal_sac.core.states import from_state, to_state
from subgoal_sac.core.tensor_files import as_arrays, as_tensors
from subgoal_sac.video_planner.diffusion import Denoiser, schedule
from subgoal_sac.video_planner.diffusion_training import fit_diffusion
from subgoal_sac.video_planner.drawing import Views
from subgoal_sac.video_planner.frame_model import FrameModel, FrameSize
from subgoal_sac.video_planner.frame_training import fit_frames
from subgoal_sac.video_planner.planner import Generative, Knowledge
from subgoal_sac.video_planner.prior import Prior
from subgoal_sac.video_planner.thumbnails import Thumbnails

REFIT_SHARE = 0.25  # of `planner.updates`, for a frame model that has been fitted before


class LearnedPlanner(NamedTuple):
    knowledge: Knowledge
    denoiser: Denoiser
    frame_model: FrameModel

    def generative(self, config: DiffusionConfig) -> Generative:
        sampling = schedule(config.sampling_steps), config.temperature
        return Generative(self.knowledge, self.denoiser.denoise, self.frame_model.draw, *sampling)

    def state(self) -> dict[str, Any]:
        return {
            "knowledge": to_state(self.knowledge),
            "denoiser": self.denoiser.state_dict(),
            "frame_model": self.frame_model.state_dict(),
            "size": list(self.frame_model.size),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "LearnedPlanner":
        knowledge, state = from_state(Knowledge, as_arrays(state["knowledge"])), as_tensors(state)
        denoiser = Denoiser(len(state["denoiser"]["centre"]), len(knowledge.space.basis))
        frame_model = FrameModel(FrameSize(*state["size"]))
        denoiser.load_state_dict(state["denoiser"])
        frame_model.load_state_dict(state["frame_model"])
        return cls(knowledge, denoiser, frame_model)


def fit_planner(
    prior: Prior,
    videos: Sequence[Views],
    opening: Array,
    before: LearnedPlanner | None,
    config: Config,
    rng: np.random.Generator,
    device: torch.device,
    rates: Array | None = None,
) -> LearnedPlanner:
    """Plans are learned from the `prior`'s paths, and frames from `videos`.

    The frame model goes on from that of `before`, with the learning `rates` if they are given.
    """
    size = FrameSize.of(videos[0], config.planner)
    model = before.frame_model if before and before.frame_model.size == size else None
    if rates is None:
        rates = learning_rates(config, REFIT_SHARE if model else 1)
    for_plans, for_frames = rng.spawn(2)
    (space, denoiser), (model, references) = at_once(
        partial(fit_diffusion, prior, config.diffusion.updates, for_plans, device),
        partial(fit_frames, videos, model, rates, config.planner, for_frames, device),
        device,
    )
    return LearnedPlanner(Knowledge(prior, space, references, opening), denoiser, model)


def learning_rates(config: Config, share: float = 1) -> Array:
    """Of each of the frame model's updates, in a fit of that `share` of the whole length."""
    updates = max(round(share * config.planner.updates), 1)
    return config.planner.lr * share**0.5 * np.linspace(1, 0, updates, endpoint=False)


def planner_from_clips(
    clips: Array,
    config: Config,
    rng: np.random.Generator,
    device: torch.device,
    rates: Array | None = None,
) -> LearnedPlanner:
    """For demos without poses, whose keyframes' thumbnails take the place of those."""
    thumbnails, count = Thumbnails.of(clips), clips.shape[1]
    videos = thumbnails.videos(clips)
    _, paths, tracks = map(np.stack, zip(*videos, strict=True))
    size = paths.shape[2]
    prior = Prior(paths, tracks, np.arange(count), np.ones(size), np.zeros(count))
    opening = np.array([np.ones(size), np.zeros(size)])
    planner = fit_planner(prior, videos, opening, None, config, rng, device, rates)
    return planner._replace(knowledge=planner.knowledge._replace(thumbnails=thumbnails))
