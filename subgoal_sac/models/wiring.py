"""Builds the agent from a run's models, with any video model or parts that a user plugs in."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from numpy.random import Generator

from subgoal_sac.agent import Agent, Parts
from subgoal_sac.core.arrays import Array
from subgoal_sac.models.assembly import Networks, Settings, assemble
from subgoal_sac.models.learned import Models
from subgoal_sac.models.users_parts import replaced_parts
from subgoal_sac.perception.keypoints import keypoint_track
from subgoal_sac.rewards.users_embedding import EmbeddingTracker
from subgoal_sac.video_planner.frame_planner import Draw, FramePlanner
from subgoal_sac.video_planner.video_reader import VideoReader


def build_agent(models: Models, generated: bool = True, videos: Sequence[Draw] = ()) -> Agent:
    """Its plans are generated if the run has switched. `videos` replace each task's planner."""
    config, generated = models.config, generated and models.switched
    outside, texts = models.outside if generated else None, [task.text for task in models.tasks]
    if outside and config.has_waypoints:
        videos = videos or [partial(_drawn_by, outside.video, text) for text in texts]
    # Under another model's videos, the guard falls back on a demo's plan.
    own = models.planners if generated and not (outside or videos) else []
    networks = Networks(
        models.encoder,
        models.actor.act if config.actor_acts else None,
        [planner.generative(config.diffusion) for planner in own],
        [(reward.embedding.embed, reward.progress) for reward in models.rewards],
        [partial(_drawn_by, outside.plan, text) for text in texts] if outside else [],
        models.adapter,
    )
    agent = assemble(models.tasks, models.robot, networks, settings_of(models))
    tasks = [_steered(models, i, agent.tasks[i], draw) for i, draw in enumerate(videos)]
    tasks = tasks or list(agent.tasks)
    if source := config.embedding.source:
        trackers = (EmbeddingTracker(each.tracker, source, config.epsilon) for each in tasks)
        tasks = [x._replace(tracker=tracker) for x, tracker in zip(tasks, trackers, strict=True)]
    return replace(agent, tasks=[replaced_parts(each, config.parts) for each in tasks])


def settings_of(models: Models) -> Settings:
    config = models.config
    return Settings(
        config.has_waypoints,
        config.follows,
        models.sizes.action,
        models.sizes.subgoal,
        config.frame_stack,
        config.chunk_len,
        config.epsilon,
        config.tracker.model_dump(),
        config.switch.guard,
        config.switch.redraws,
    )


def _drawn_by(
    model: Callable[..., Array], text: str, frame: Array, rng: Generator, instruction: str
) -> Array:
    return model(frame, instruction or text, rng)


def _steered(models: Models, task: int, parts: Parts, draw: Draw) -> Parts:
    """Parts whose waypoints are read off the videos that `draw` gives."""
    prior, detector = models.tasks[task].prior, models.tasks[task].detector
    labeller, dynamics, switch = models.labellers[task], models.robot.dynamics, models.config.switch
    assert prior and detector and dynamics

    def read_frames(frames: Array, first: Array) -> tuple[Array, Array, Array]:
        maps = list(models.encoder.frozen.maps(frames))
        # Allowing for blur costs precision, so it takes the reading with the lower uncertainty.
        fine = [each for each, _ in maps]
        videos = [labeller.encode(frames, first, fine, blurred) for blurred in (False, True)]
        best = min(labeller.read(videos), key=lambda each: each.uncertainty.mean())
        return *best, keypoint_track(detector, maps)

    read = VideoReader(
        prior, dynamics, read_frames, models.encoder.features, models.config.planner.overshoot
    )
    fallback = parts.planner if switch.guard else None
    return parts._replace(planner=FramePlanner(draw, read, fallback, switch.redraws))
