"""A planner in a folder of its own, which has learned from demos' keyframes alone."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from subgoal_sac.config import Config, DiffusionConfig
from subgoal_sac.core import seeds, stopping, storage, tensor_files
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.images import resize
from subgoal_sac.core.records import Clips
from subgoal_sac.video_planner.frame_training import fit_frames
from subgoal_sac.video_planner.learned import LearnedPlanner, learning_rates, planner_from_clips
from subgoal_sac.video_planner.text import nearest_text

FORMAT_VERSION = 3
MANIFEST, WEIGHTS = "planner.json", "planner.pt"
ROUND = 500  # updates of the frame model between two saves


@dataclass(frozen=True)
class FolderPlanner:
    tasks: dict[str, LearnedPlanner]  # by text
    text_encoder: str
    sampling: DiffusionConfig

    @property
    def keyframes(self) -> int:
        return len(next(iter(self.tasks.values())).knowledge.prior.times)

    def plan(self, frame: Array, text: str, rng: np.random.Generator) -> Array:
        """`[keyframes, height, width, 3]`, beginning with `frame`."""
        task = [*self.tasks.values()][nearest_text(self.text_encoder, [*self.tasks], text)]
        (small,) = resize(frame[None], *task.knowledge.references.frames.shape[1:3])
        later = task.generative(self.sampling).keyframes(small, rng)[1:]
        return np.concatenate([frame[None], resize(later, *frame.shape[:2])])

    @classmethod
    def load(cls, folder: Path) -> "FolderPlanner":
        state = tensor_files.load(folder / WEIGHTS)
        tasks = {text: LearnedPlanner.from_state(each) for text, each in state["tasks"].items()}
        return cls(tasks, state["text_encoder"], DiffusionConfig(**state["sampling"]))


def fingerprint(clips: Clips, config: Config) -> str:
    unread = {"duration", "overshoot", "refit_frequency", "cache_dir"}
    keys = config.planner.model_dump(exclude=unread), config.diffusion.model_dump()
    settings = [FORMAT_VERSION, *keys, clips.frames.shape, clips.texts]
    return storage.fingerprint(settings, clips.frames.tobytes())


def train(
    clips: Clips,
    config: Config,
    device: torch.device,
    folder: Path,
    watch: Callable[[FolderPlanner, int], None] | None = None,
) -> FolderPlanner:
    """It goes on where it was stopped, and `watch` gets it after each round, with its updates."""
    with storage.exclusive(folder, wait=True):
        key, rates = fingerprint(clips, config), learning_rates(config)
        planner, first = FolderPlanner({}, config.planner.text_encoder, config.diffusion), 0
        if (folder / WEIGHTS).exists() and (saved := tensor_files.load(folder / WEIGHTS))[
            "key"
        ] == key:
            planner, first = FolderPlanner.load(folder), saved["updates"]
        for done in range(first, len(rates), ROUND):
            stopping.check()
            for text in sorted(set(clips.texts)):
                own, rng = (
                    clips.frames[np.array(clips.texts) == text],
                    seeds.generator(seeds.Stream.PLANNER, done),
                )
                before, these = planner.tasks.get(text), rates[done : done + ROUND]
                planner.tasks[text] = _round(own, before, these, config, rng, device)
            updates = min(done + ROUND, len(rates))
            state = {"tasks": {text: each.state() for text, each in planner.tasks.items()}}
            settings = {"text_encoder": planner.text_encoder, "sampling": dict(planner.sampling)}
            tensor_files.save(
                {"key": key, "updates": updates, **settings, **state}, folder / WEIGHTS
            )
            if watch:
                watch(planner, updates)
        # The manifest comes last, and marks the folder as whole.
        storage.write_text(folder / MANIFEST, json.dumps({"format_version": FORMAT_VERSION}) + "\n")
        return planner


def _round(
    clips: Array,
    before: LearnedPlanner | None,
    rates: Array,
    config: Config,
    rng: np.random.Generator,
    device: torch.device,
) -> LearnedPlanner:
    if not (before and (thumbnails := before.knowledge.thumbnails)):
        return planner_from_clips(clips, config, rng, device, rates)
    videos = thumbnails.videos(clips)
    model, _ = fit_frames(videos, before.frame_model, rates, config.planner, rng, device)
    return before._replace(frame_model=model)
