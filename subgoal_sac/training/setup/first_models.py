"""From nothing to the first models: demos, the encoder, warm-up and the first fits."""

import logging
from collections.abc import Sequence
from statistics import fmean, median

import numpy as np
import torch

from subgoal_sac.agents.networks import Sizes
from subgoal_sac.config import Job, PlannerConfig
from subgoal_sac.core import seeds, timing, user_code
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.tasks import GYM, Body, family
from subgoal_sac.datasets import demo_actions, demo_sets
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import scores
from subgoal_sac.evaluation.agent_driver import ExternalReward
from subgoal_sac.models.assembly import TaskModel
from subgoal_sac.models.first_actor import with_distilled_actor
from subgoal_sac.models.learned import Models
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.perception.encoders import projection
from subgoal_sac.perception.encoders.features import FeatureEncoder, stored_encoder
from subgoal_sac.perception.encoders.selection import choose_encoder
from subgoal_sac.training.learner import Learner, check_memory, replay_layout
from subgoal_sac.training.planner_trainer import SUCCESSES, PlannerTrainer
from subgoal_sac.training.schedule import Progress
from subgoal_sac.training.setup import (
    inheritance,
    outside_teacher,
    recorded_labels,
    shown_episodes,
    warm_up,
)
from subgoal_sac.training.setup.scenes import study_scenes
from subgoal_sac.training.setup.teachers_episodes import makes_demos
from subgoal_sac.training.switch import check_planner
from subgoal_sac.training.task_demos import TaskDemos
from subgoal_sac.video_planner.object_labels import shows_another_robot

log = logging.getLogger(__name__)

TEACHERS_TIME = 0.85  # the share of an outside teacher's usual time that a plan takes by default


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
    recorded_labels.check_request(config, all(makes_demos(config, each) for each in pools))
    action_dim = len(pool.spec.low)
    check_memory(
        replay_layout(config, Sizes.of(config, config.encoder.projection_dim, 0, action_dim)),
        hardware,
    )
    with timing.phase("demos"):
        given = [demo_sets.open_demos(config, each) for each in pools if config.demos.path]
        backbone = demo_sets.chosen_backbone(config)  # before recording, since it may be misspelt
        if config.has_waypoints:
            backbone.check_has_map()
        source = inheritance.read_source(job, pool, backbone) if job.init_from else None
        check_planner(config, pools, hardware)
        for name in filter(None, [*config.users_policy_code, config.parts.agent]):
            user_code.load_function(name)
        lessons = []
        if config.has_outside_teacher:
            lessons = outside_teacher.watch(job, pools, str(hardware.device), external_reward)
        folders = [each.demos for each in lessons] or [None] * len(pools)
        demos = given or [
            demo_sets.open_demos(config, *x) for x in zip(pools, folders, strict=True)
        ]
        if config.base_policy == "clone":
            demo_actions.checked_actions(next(iter(demos[0])), pool.spec)
        shown = [episode for lesson in lessons for episode in lesson.episodes]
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
        tasks, features = _encode_demos(job, sets, pools, encoder)

    with timing.phase("fits"):
        torch.manual_seed(job.seed)
        models = Models.untrained(config, encoder, calibration.robot, tasks)
        planner = None
        if calibration.robot.dynamics:
            models, videos = study_scenes(job, models, calibration, sets, pools, episodes, source)
            planner = _new_planner_trainer(job, videos, episodes, shown)
            for episode in *episodes, *shown:
                planner.add(episode, models)
            for index, task in enumerate(videos):
                models = planner.with_fitted_labeller(index, models)
                poses = recorded_labels.choose(recorded[index], models, index, task, pools[index])
                if poses is not None:
                    task.poses, task.trials = poses, None
                task.wanted_successes = SUCCESSES if task.poses is None else 0
            models = planner.refit(models, features, planner.needs_collection)
        elif not config.has_base_policy and calibration.robot.pose_map.basis.size:
            for index, demo_set in enumerate(sets):  # It refuses them, since nothing follows plans.
                own = [np.stack(each.frames) for each in episodes if each.task == index]
                shows_another_robot(config, demo_set.clips, own)
        agent = build_agent(models)
        tracked = [shown_episodes.tracked(episode, agent) for episode in episodes]
        lived = [(agent.input_parts(s), agent.teach(s)) for _, states in tracked for s in states]
        if not config.follows and any(action.size for _, action in lived):
            raise UserError("This run has no follower, so parts.controller must give no actions.")
        rng = seeds.generator(seeds.Stream.DISTILLATION, job.seed)
        weights = source.actor if source else None
        models = with_distilled_actor(models, agent, agent.teach, features, lived, rng, weights)
        models = models.with_known_pictures([*episodes, *shown])
        learner = Learner(job, models, features, hardware)
        for episode, _ in tracked:
            learner.add(episode)
            if planner:
                planner.remember(episode, models)
        if config.learns_embedding:
            learner.refit(config.embedding.fit_updates)
        steps = sum(sum(episode.sim_steps) for episode in (*episodes, *shown))
        if config.base_policy == "clone":
            shown = shown_episodes.of_demos(sets, pools, episodes, config, external_reward)
        if shown:
            shown_episodes.learn(shown, models, learner, planner, rng)
    pairs = zip(job.tasks, demos, strict=True)
    found = {task: each.corrections for task, each in pairs if each.corrections}
    progress = Progress(steps, len(episodes), demo_corrections=found)
    if lessons:
        progress.teachers_score = fmean(lesson.success_rate for lesson in lessons)
    elif shown and config.use_sac:
        with timing.phase("evaluation"):
            progress.teachers_score = scores.first_success(models, pool)
    return models, learner, planner, progress


def _new_planner_trainer(
    job: Job, tasks: list[TaskDemos], episodes: Sequence[Episode], shown: Sequence[Episode]
) -> PlannerTrainer:
    config, finds_grip = job.config, job.body is Body.UNKNOWN and not job.init_from
    # An env may have a shorter time limit of its own, which only its episodes show.
    limit = max((len(e.actions) for e in episodes if not e.terminated), default=config.horizon)
    duration = max(2, round(config.demo_duration * limit / config.horizon))
    taken = [each.steps_to_success for each in shown if each.solved and config.use_success_flag]
    if taken and config.planner.duration == PlannerConfig().duration:
        quicker = round(TEACHERS_TIME * median(taken) / config.stride)
        duration = min(duration, max(quicker, config.sample_per_seq))
    return PlannerTrainer(tasks, duration, finds_grip, config.plans_from_frames)


def _encode_demos(
    job: Job, sets: Sequence[demo_sets.DemoSet], pools: Sequence[EnvPool], encoder: FeatureEncoder
) -> tuple[list[TaskModel], list[list[Array]]]:
    """For each task: its keyframes, and each demo's features while it moves."""
    tasks, features = [], [[encoded for _, encoded, _ in each.encoded(encoder)] for each in sets]
    for demo_set, pool, moving in zip(sets, pools, features, strict=True):
        plans = np.stack([keyframes(demo, job.config.sample_per_seq) for demo in moving])
        bounds = np.stack([pool.spec.low, pool.spec.high])
        tasks.append(TaskModel(pool.spec.text, demo_set.clips, plans, bounds))
    return tasks, features
