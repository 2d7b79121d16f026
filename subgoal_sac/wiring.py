"""Builds the agent from a run's models, with any video model or parts that a user plugs in."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from subgoal_sac.agent import Agent, Parts
from subgoal_sac.assembly import Networks, Settings, assemble
from subgoal_sac.core.arrays import Array
from subgoal_sac.models import Models
from subgoal_sac.perception.keypoints import keypoint_track
from subgoal_sac.users_parts import replaced_parts
from subgoal_sac.video_planner.frame_planner import Draw, FramePlanner
from subgoal_sac.video_planner.generator import Generator
from subgoal_sac.video_planner.outside import load_planner
from subgoal_sac.video_planner.video_reader import VideoReader


def build_agent(models: Models, generated: bool = True, videos: Sequence[Draw] = ()) -> Agent:
    """Its plans are generated if the run has switched. `videos` replace each task's planner."""
    config, generator, generated = models.config, models.generator, generated and models.switched
    texts = [task.text for task in models.tasks]
    networks = Networks(
        models.encoder,
        models.actor.act if config.use_sac else None,
        models.clone.act if models.clone else None,
        [(reward.embedding.embed, reward.progress) for reward in models.rewards],
        [partial(generator.keyframes, text) for text in texts] if generator else [],
        generator.adapter if generator else None,
    )
    if generated and generator and config.has_waypoints and config.plans_from_frames:
        videos = videos or [partial(generator.video, text) for text in texts]
    generated &= not videos  # The guard then falls back on a demo's plan.
    agent = assemble(models.tasks, models.robot, networks, settings_of(models), generated)
    tasks = [_steered(models, i, agent.tasks[i], draw) for i, draw in enumerate(videos)]
    return replace(
        agent, tasks=[replaced_parts(each, config.parts) for each in tasks or agent.tasks]
    )


def settings_of(models: Models) -> Settings:
    config = models.config
    return Settings(
        config.has_waypoints,
        config.has_base_policy,
        models.sizes.action,
        models.sizes.subgoal,
        config.frame_stack,
        config.chunk_len,
        config.epsilon,
        config.tracker.model_dump(),
        config.diffusion.sampling_steps,
        config.diffusion.temperature,
        config.switch.guard,
        config.switch.redraws,
    )


def with_outside_planner(models: Models, device: torch.device) -> Models:
    """Models whose plans come from `planner.source`, whatever the run was trained with."""
    config = models.config
    planner = load_planner(config.planner, config.sample_per_seq, device)
    generator = Generator(planner, config.planner.sampling_steps)
    if not config.has_waypoints:
        generator = generator.adapted_to(models.demo_clips(), models.encoder)
    return replace(models, generator=generator, switched=True)


def _steered(models: Models, task: int, parts: Parts, draw: Draw) -> Parts:
    """Parts whose waypoints are read off the videos that `draw` gives."""
    prior, detector = models.tasks[task].prior, models.tasks[task].detector
    reader, dynamics, switch = models.readers[task], models.robot.dynamics, models.config.switch
    assert prior and detector and dynamics

    def read_frames(frames: Array, first: Array) -> tuple[Array, Array, Array]:
        maps = list(models.encoder.frozen.maps(frames))
        # Allowing for blur costs precision, so it takes the reading with the lower uncertainty.
        fine = [each for each, _ in maps]
        videos = [reader.encode(frames, first, fine, blurred) for blurred in (False, True)]
        doubts = [reader.uncertainty([video]) for video in videos]
        best = int(doubts[1].mean() < doubts[0].mean())
        return reader.read(videos[best]), doubts[best], keypoint_track(detector, maps)

    read = VideoReader(
        prior, dynamics, read_frames, models.encoder.features, models.config.planner.overshoot
    )
    fallback = parts.planner if switch.guard else None
    return parts._replace(planner=FramePlanner(draw, read, fallback, switch.redraws))
