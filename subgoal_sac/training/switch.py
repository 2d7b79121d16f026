"""When plans turn from demos' to generated ones."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import Clips
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.models import Models
from subgoal_sac.utils.hardware import Hardware
from subgoal_sac.video_planner.diffusion_training import fit_diffusion
from subgoal_sac.video_planner.generator import Generator
from subgoal_sac.video_planner.outside import load_planner, try_planner
from subgoal_sac.video_planner.pixels import pixel_training
from subgoal_sac.video_planner.text import load_encoder

log = logging.getLogger(__name__)


@dataclass
class Switch:
    due: bool = False
    check_due: bool = False  # stored, so that a stop in the middle of a check repeats it
    at_step: int = 0
    validation: float = 0.0  # success just before it, and then the best since

    def needed(self, models: Models, collecting: bool) -> float:
        """The validation success that would switch plans, or end the run. Above 1, none would."""
        config = models.config
        if models.switched:
            return config.stop_when_solved or math.inf
        return max(config.threshold_for_vgen, collecting * config.practice.early_switch)

    def review(self, validation: float, models: Models, collecting: bool) -> None:
        """Notes whether a validation on the demos' plans earns the switch."""
        if models.switched:
            self.validation = max(self.validation, validation)
        else:
            self.due, self.validation = validation >= self.needed(models, collecting), validation

    def unless_collapsed(self, validation: float, models: Models) -> Models:
        """If success has collapsed since the switch, plans go back to the demos'."""
        if models.switched and validation < self.validation - models.config.switch.collapse:
            log.warning(
                "Success fell from %.2f to %.2f: back to demos", self.validation, validation
            )
            return replace(models, switched=False)
        return models

    def make(self, models: Models, hardware: Hardware, sim_steps: int) -> Models:
        """Trains the generative planner, and returns models that plan with it."""
        config, clips, generator = models.config, models.demo_clips(), models.generator
        for index, task in enumerate(models.tasks):
            if task.prior:
                rng = seeds.generator(seeds.Stream.PLANNER, index)
                diffusion = fit_diffusion(task.prior, config.diffusion, rng, hardware.device)
                models = models.with_task(index, diffusion=diffusion)
        if config.plans_from_frames:
            generator = generator_for(clips, config, hardware, late_starts=config.has_waypoints)
            if not config.has_waypoints:
                generator = generator.adapted_to(clips, models.encoder)
        self.due, self.at_step = False, sim_steps
        log.info("Step %d: switched to generated subgoals", sim_steps)
        return replace(models, switched=True, generator=generator)


def check_planner(config: Config, pools: Sequence[EnvPool], hardware: Hardware) -> None:
    """What the switch will need is tried now, and not after hours of training."""
    if config.planner.source:
        frame, text = pools[0].call("reset", 0).frame, pools[0].spec.text
        with hardware.all_cores():
            try_planner(config.planner, config.sample_per_seq, hardware.device, frame, text)
    elif len(pools) > 1 and config.threshold_for_vgen <= 1:
        load_encoder(config.planner.text_encoder)


def generator_for(
    demos: Clips, config: Config, hardware: Hardware, late_starts: bool = False
) -> Generator:
    """`planner.source`, or else a pixel model that has learned from the demos."""
    with hardware.all_cores():
        if config.planner.source:
            planner = load_planner(config.planner, config.sample_per_seq, hardware.device)
        else:
            clips = _with_late_starts(demos) if late_starts else demos
            planner = pixel_training.planner_from_demos(clips, config.planner, hardware.device)
    return Generator(planner, config.planner.sampling_steps)


def _with_late_starts(clips: Clips) -> Clips:
    """So that it can plan from the middle of an episode."""
    count = clips.frames.shape[1]
    firsts = [min(1 + row % count, count - 2) for row in range(len(clips.texts))]
    late = [
        keyframes(clip[first:], count) for clip, first in zip(clips.frames, firsts, strict=True)
    ]
    return Clips(np.concatenate([clips.frames, late]), 2 * clips.texts)
