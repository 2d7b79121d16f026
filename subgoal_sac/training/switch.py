"""When plans turn from demos' to generated ones."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from subgoal_sac.agents.policy import Policy
from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import Clips
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.utils.hardware import Hardware
from subgoal_sac.video_planner import pixel_training
from subgoal_sac.video_planner.diffusion_training import fit_diffusion
from subgoal_sac.video_planner.generator import Generator
from subgoal_sac.video_planner.outside import load_planner, try_planner
from subgoal_sac.video_planner.text import load_encoder

log = logging.getLogger(__name__)


@dataclass
class Switch:
    due: bool = False
    check_due: bool = False  # stored, so that a stop in the middle of a check repeats it
    at_step: int = 0
    validation: float = 0.0  # success just before it

    def prepare(self, episode: Episode, policy: Policy, sim_steps: int) -> None:
        """Decides whether a new training episode may have a generated plan."""
        luck = seeds.generator(seeds.Stream.RAMP, episode.key).random()
        episode.may_generate = luck * policy.config.switch.ramp_steps <= sim_steps - self.at_step

    def needed(self, policy: Policy, practising: bool) -> float:
        """The validation success that would switch plans, or end the run. Above 1, none would."""
        config = policy.config
        if policy.switched:
            return config.stop_when_solved or math.inf
        return max(config.threshold_for_vgen, practising * config.practice.early_switch)

    def review(self, validation: float, policy: Policy) -> bool:
        """After each validation. Returns whether plans went back to the demos'."""
        config = policy.config
        if not policy.switched:
            self.due, self.validation = validation >= config.threshold_for_vgen, validation
        elif validation < self.validation - config.switch.collapse:
            log.warning(
                "Success fell from %.2f to %.2f: back to demos", self.validation, validation
            )
            policy.switched = False
            return True
        return False

    def make(self, policy: Policy, hardware: Hardware, sim_steps: int) -> None:
        config, clips = policy.config, policy.demo_clips()
        for index, task in enumerate(policy.tasks):
            if task.prior:
                rng = seeds.generator(seeds.Stream.PLANNER, index)
                diffusion = fit_diffusion(task.prior, config.diffusion, rng)
                policy.tasks[index] = replace(task, diffusion=diffusion)
        if config.plans_from_frames:
            policy.generator = generator_for(clips, config, hardware, late_starts=config.follows)
            if not config.follows:
                policy.generator = policy.generator.adapted_to(clips, policy.encoder)
        policy.switched, self.due, self.at_step = True, False, sim_steps
        log.info("Step %d: switched to generated subgoals", sim_steps)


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
