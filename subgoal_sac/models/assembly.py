"""Builds the agent from what a run has learned. An export runs this too, on its own networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from subgoal_sac.agent import Agent, Parts, Planner
from subgoal_sac.core.arrays import Array
from subgoal_sac.perception.camera import TrainedView
from subgoal_sac.perception.familiarity import KnownPictures
from subgoal_sac.perception.heading import HeadingDetector
from subgoal_sac.perception.keypoints import KeypointDetector
from subgoal_sac.perception.observation import MapEncoder, ObservationEncoder
from subgoal_sac.perception.outlines import OutlineDetector
from subgoal_sac.rewards.progress import KeyframeProgress, PathProgress
from subgoal_sac.rewards.tracker import KeyframeTracker, WaypointTracker
from subgoal_sac.robots.dynamics import InverseDynamics
from subgoal_sac.robots.robot import Robot
from subgoal_sac.teachers.follower import Follower, NoTeacher
from subgoal_sac.video_planner.adapter import Adapter
from subgoal_sac.video_planner.contact import Contact
from subgoal_sac.video_planner.demo_planner import DemoPlanner
from subgoal_sac.video_planner.frame_planner import (
    DemoKeyframes,
    Draw,
    FramePlanner,
    KeyframeReader,
)
from subgoal_sac.video_planner.guard import Guard
from subgoal_sac.video_planner.planner import DiffusionPlanner, Generative
from subgoal_sac.video_planner.prior import Prior


@dataclass(frozen=True)
class TaskModel:
    """What is known of one task. The last two are those of a run that follows waypoints."""

    text: str
    clips: Array  # [demos, keyframes, height, width, 3]
    features: Array  # [demos, keyframes, dim]
    bounds: Array  # [2, action] in the simulator's own units
    pictures: KnownPictures | None = None  # Only a run that is being set up lacks them.
    detector: KeypointDetector | HeadingDetector | OutlineDetector | None = None
    prior: Prior | None = None

    @cached_property
    def guard(self) -> Guard:
        return Guard(self.clips)

    @cached_property
    def view(self) -> TrainedView:
        return TrainedView.of(self.clips)


class Settings(NamedTuple):
    """The config's values that acting depends on."""

    has_waypoints: bool  # or else plans are keyframes alone
    follows: bool
    action_dim: int
    subgoal_dim: int
    frame_stack: int
    chunk_len: int
    epsilon: float
    tracker: dict[str, Any]
    guard: bool
    redraws: int


class Networks(NamedTuple):
    encoder: MapEncoder
    actor: Callable[[Array, Array], Array] | None
    generative: Sequence[Generative]  # by task, if our own planner makes the plans
    # A run without waypoints also has:
    embeddings: Sequence[tuple[Callable[[Array], Array], KeyframeProgress]]  # by task
    draws: Sequence[Draw]  # by task, if an outside model makes the plans
    adapter: Adapter | None


def assemble(
    tasks: Sequence[TaskModel], robot: Robot, networks: Networks, settings: Settings
) -> Agent:
    dynamics = robot.dynamics if settings.has_waypoints else None
    parts = [
        _on_waypoints(task, index, dynamics, networks, settings)
        if dynamics
        else _on_keyframes(task, index, networks, settings)
        for index, task in enumerate(tasks)
    ]
    sizes = settings.action_dim, settings.subgoal_dim, settings.frame_stack
    detectors = [task.detector for task in tasks if task.detector]
    views = [task.view for task in tasks if task.detector]
    pictures = [task.pictures for task in tasks if task.pictures]
    encoder = ObservationEncoder(networks.encoder, robot.pose_map, detectors, views, pictures)
    contacts = [Contact.of(task.prior).inputs for task in tasks if task.prior]
    return Agent(encoder, parts, networks.actor, dynamics, *sizes, contacts)


def _on_waypoints(
    task: TaskModel, index: int, dynamics: InverseDynamics, networks: Networks, settings: Settings
) -> Parts:
    prior = task.prior
    assert prior
    planner: Planner = DemoPlanner(prior, task.clips, task.features)
    if networks.generative:
        prior = networks.generative[index].knowledge.prior
        planner = DiffusionPlanner(networks.generative[index], networks.encoder.features)
    scale, follower = dynamics.scale * prior.trust, dynamics.trusting(prior.trust)
    progress = PathProgress(scale, prior.length, prior.travel, prior.carried)
    return Parts(
        planner,
        WaypointTracker(scale, progress, settings.epsilon, **settings.tracker),
        Follower(follower, settings.chunk_len) if settings.follows else NoTeacher(),
    )


def _on_keyframes(task: TaskModel, index: int, networks: Networks, settings: Settings) -> Parts:
    planner: Planner = DemoKeyframes(task.clips, task.features)
    draws = networks.draws or [each.keyframes for each in networks.generative]
    if draws and networks.adapter:
        read = KeyframeReader(networks.encoder.features, networks.adapter, task.guard)
        fallback = planner if settings.guard else None
        planner = FramePlanner(draws[index], read, fallback, settings.redraws)
    return Parts(planner, KeyframeTracker(*networks.embeddings[index]), NoTeacher())
