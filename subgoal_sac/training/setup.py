"""From nothing to the first models: demos, the encoder, warm-up and the first fits."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from subgoal_sac.agent import Agent
from subgoal_sac.agents.networks import Sizes
from subgoal_sac.assembly import TaskModel
from subgoal_sac.config import Job
from subgoal_sac.control.behaviour_cloning import Examples
from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.plans import Moment, State
from subgoal_sac.core.tasks import GYM, Body, family
from subgoal_sac.datasets import demo_actions, demo_sets
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import ExternalReward
from subgoal_sac.first_actor import with_distilled_actor
from subgoal_sac.models import Models
from subgoal_sac.perception.encoders import projection
from subgoal_sac.perception.encoders.features import FeatureEncoder, stored_encoder
from subgoal_sac.perception.encoders.selection import choose_encoder
from subgoal_sac.training import inheritance, recorded_labels, warm_up
from subgoal_sac.training.clone_training import fit_clone
from subgoal_sac.training.learner import Learner, check_memory, replay_layout
from subgoal_sac.training.planner_trainer import SUCCESSES, PlannerTrainer, TaskDemos
from subgoal_sac.training.scenes import study_scenes
from subgoal_sac.training.schedule import Progress
from subgoal_sac.training.switch import check_planner
from subgoal_sac.utils import timing, user_code
from subgoal_sac.utils.hardware import Hardware
from subgoal_sac.wiring import build_agent

log = logging.getLogger(__name__)


def set_up(
    job: Job, pool: EnvPool, hardware: Hardware, external_reward: ExternalReward | None
) -> tuple[Models, Learner, PlannerTrainer | None, Progress]:
    """Returns the first models, their two trainers, and how far the warm-up has come."""
    config, pools = job.config, pool.by_task()
    if len({len(each.spec.low) for each in pools}) > 1:
        raise UserError(f"One policy cannot learn {job.env_name}: their actions differ in size.")
    if family(job.tasks[0]) == GYM and not (config.env.proprio or config.has_base_policy):
        log.warning(
            "Without env.proprio the videos cannot be labelled, so there is no path and no "
            "teacher. SAC must learn from the reward alone, which is far slower."
        )
    recorded_labels.check_request(config)
    action_dim = len(pool.spec.low)
    check_memory(
        replay_layout(config, Sizes.of(config, config.encoder.projection_dim, 0, action_dim)),
        hardware,
    )
    with timing.phase("demos"):
        given = [demo_sets.open_demos(config, each) for each in pools if config.demos.path]
        backbone = demo_sets.chosen_backbone(config)  # before recording, since it may be misspelt
        if config.labels_demos:
            backbone.check_has_map()
        source = inheritance.read_source(job, pool, backbone) if job.init_from else None
        check_planner(config, pools, hardware)
        for name in config.parts.named().values():
            user_code.load_function(name)
        demos = given or [demo_sets.open_demos(config, each) for each in pools]
        if config.demos.use_actions:
            demo_actions.checked_actions(next(iter(demos[0])), pool.spec)
        sets = [demo_sets.DemoSet(each, config) for each in demos]
        recorded = [recorded_labels.gather(config, *each) for each in zip(sets, pools, strict=True)]
    samples = demo_sets.typical_frames(sets)
    with timing.phase("warm_up"):
        episodes = [] if source else warm_up.random_episodes(job, pool, external_reward)
        calibration = source.calibration if source else warm_up.study_robot(job, episodes)

    with timing.phase("encoder"):
        if source:
            frozen = stored_encoder(backbone, source.encoder, samples, config, hardware)
        else:
            probe = warm_up.probe(episodes, calibration.robot)
            frozen = choose_encoder(backbone, config.encoder.precision, samples, probe, hardware)
        feature_dim = config.encoder.projection_dim or frozen.dim
        check_memory(replay_layout(config, Sizes.of(config, feature_dim, 0, action_dim)), hardware)
        with hardware.all_cores():
            seen = [frame for episode in episodes for frame in episode.frames]
            seen = seen[:: -(-len(seen) // projection.MAX_FITTED_FRAMES) or 1]
            encoder = FeatureEncoder(
                frozen, demo_sets.fitted_projection(frozen, sets, seen, config)
            )
        tasks, features, shown = _encode_demos(job, sets, pools, encoder)

    with timing.phase("fits"):
        torch.manual_seed(job.seed)
        models = Models.untrained(config, encoder, calibration.robot, tasks)
        planner = None
        if calibration.robot.dynamics:
            models, videos = study_scenes(job, models, calibration, sets, pools, episodes, source)
            planner = _new_planner_trainer(job, videos, episodes)
            for episode in episodes:
                planner.add(episode, models)
            for index, task in enumerate(videos):
                models = planner.with_fitted_labeller(index, models)
                poses = recorded_labels.choose(recorded[index], models, index, task, pools[index])
                if poses is not None:
                    task.poses, task.trials = poses, None
                models = planner.with_wrapped_heading(index, models)
                task.wanted_successes = (
                    SUCCESSES if config.has_waypoints and task.poses is None else 0
                )
            models = planner.refit(models, features, planner.needs_collection)
        elif models.clone:
            fit_clone(models, shown, seeds.generator(seeds.Stream.BASE_POLICY, job.seed))
        agent = build_agent(models)
        tracked = [_tracked(episode, agent) for episode in episodes]
        lived = [(agent.input_parts(s), agent.teach(s)) for _, states in tracked for s in states]
        rng = seeds.generator(seeds.Stream.DISTILLATION, job.seed)
        models = with_distilled_actor(models, agent, agent.teach, features, lived, rng)
        models = models.with_known_pictures(episodes)
        learner = Learner(job, models, features, hardware)
        for episode, _ in tracked:
            learner.add(episode)
            if planner:
                planner.remember(episode, config)
        if config.learns_embedding:
            learner.refit(config.embedding.fit_updates)
    steps = sum(sum(episode.sim_steps) for episode in episodes)
    pairs = zip(job.tasks, demos, strict=True)
    found = {task: each.corrections for task, each in pairs if each.corrections}
    return models, learner, planner, Progress(steps, len(episodes), demo_corrections=found)


def _new_planner_trainer(
    job: Job, tasks: list[TaskDemos], episodes: Sequence[Episode]
) -> PlannerTrainer:
    config, finds_grip = job.config, job.body is Body.UNKNOWN and not job.init_from
    # An env may have a shorter time limit of its own, which only its episodes show.
    limit = max((len(e.actions) for e in episodes if not e.terminated), default=config.horizon)
    duration = max(2, round(config.demo_duration * limit / config.horizon))
    reads_plans = config.has_waypoints and config.plans_from_frames
    return PlannerTrainer(tasks, duration, finds_grip, reads_plans)


def _tracked(random: Episode, agent: Agent) -> tuple[Episode, list[State]]:
    """A warm-up episode, as the agent would have seen it."""
    episode, states = replace(random, plans=[], steps=[]), []
    moments = [
        Moment(*pair, random.task) for pair in zip(random.frames, random.proprio, strict=True)
    ]
    for obs in agent.encode_video(moments):
        states.append(agent.observe(episode.latest, obs, episode.task, episode.key))
        episode.add_state(states[-1])
    return replace(episode, taught=[agent.teach(state) for state in states[:-1]]), states


def _encode_demos(
    job: Job, sets: Sequence[demo_sets.DemoSet], pools: Sequence[EnvPool], encoder: FeatureEncoder
) -> tuple[list[TaskModel], list[list[Array]], list[list[Examples]]]:
    """For each task: its keyframes, each demo's features while it moves, and examples to clone."""
    config, tasks, features, shown = job.config, [], [], []
    for demo_set, pool in zip(sets, pools, strict=True):
        moving, pairs = [], []
        for demo, encoded, times in demo_set.encoded(encoder):
            moving.append(encoded)
            if config.has_base_policy and not config.labels_demos:
                # After a pause comes the action that ends it.
                actions = demo_actions.given_actions(demo, pool.spec, config)[times[1:] - 1]
                pairs.append(Examples(encoded[:-1], actions))
        plans = np.stack([keyframes(demo, config.sample_per_seq) for demo in moving])
        bounds = np.stack([pool.spec.low, pool.spec.high])
        tasks.append(TaskModel(pool.spec.text, demo_set.clips, plans, bounds))
        features.append(moving)
        shown.append(pairs)
    return tasks, features, shown
