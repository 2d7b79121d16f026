"""From nothing to a first policy: demos, the encoder, warm-up and the first fits."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from subgoal_sac.agents.policy import Policy
from subgoal_sac.config import Job
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import Array
from subgoal_sac.core.tasks import GYM, family, has_one_hand
from subgoal_sac.encoders.observation import ObservationEncoder, stored_encoder
from subgoal_sac.encoders.selection import choose_encoder
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import ExternalReward
from subgoal_sac.imitation import demo_actions
from subgoal_sac.imitation.behaviour_cloning import Examples
from subgoal_sac.imitation.fingers import close_up_share
from subgoal_sac.imitation.labeller import Labeller
from subgoal_sac.preprocessing import demo_sets
from subgoal_sac.training import inheritance, warm_up
from subgoal_sac.training.learner import Learner, check_memory, replay_layout
from subgoal_sac.training.practice import Practice, TaskPractice
from subgoal_sac.training.switch import check_planner
from subgoal_sac.utils import timing
from subgoal_sac.utils.hardware import Hardware
from subgoal_sac.video_planner.sources import TaskDemos

log = logging.getLogger(__name__)


def set_up(
    job: Job, pool: EnvPool, hardware: Hardware, external_reward: ExternalReward | None
) -> tuple[Policy, Learner, Practice | None, list[Episode]]:
    """Returns a policy, its learner with the reward fitted, and the episodes that were run."""
    config, pools = job.config, pool.by_task()
    if len({len(each.spec.low) for each in pools}) > 1:
        raise UserError(f"One policy cannot learn {job.env_name}: their actions differ in size.")
    if family(job.tasks[0]) == GYM and not (config.env.proprio or config.has_base_policy):
        log.warning(
            "Without env.proprio the videos cannot be labelled, so there is no path and no base "
            "policy. SAC must learn from the reward alone, which is far slower."
        )
    action_dim = len(pool.spec.low) * config.chunk_len
    check_memory(replay_layout(config, config.encoder.projection_dim, 0, action_dim), hardware)
    with timing.phase("demos"):
        given = [demo_sets.open_demos(config, each) for each in pools if config.demos.path]
        backbone = demo_sets.chosen_backbone(config)  # before recording, since it may be misspelt
        source = inheritance.read_source(job, pool, backbone) if job.init_from else None
        check_planner(config, pools, hardware)
        demos = given or [demo_sets.open_demos(config, each) for each in pools]
        if config.demos.use_actions:
            demo_actions.checked_actions(next(iter(demos[0])), pool.spec)
        sets = [demo_sets.DemoSet(each, config) for each in demos]
    samples = demo_sets.typical_frames(sets)
    with timing.phase("warm_up"):
        if source:
            episodes: list[Episode] = []
            robot, encoder = (
                source.robot,
                stored_encoder(backbone, source.encoder, samples, config, hardware),
            )
        else:
            choose = partial(
                choose_encoder, backbone, config.encoder.precision, samples, hardware=hardware
            )
            episodes, encoder = warm_up.random_episodes(job, pool, choose, external_reward)
            robot = warm_up.study_robot(job, episodes)
    feature_dim = config.encoder.projection_dim or encoder.dim
    check_memory(replay_layout(config, feature_dim, 0, action_dim), hardware)

    with timing.phase("encoder"):
        with hardware.all_cores():
            seen = [np.stack(episode.features) for episode in episodes]
            project = demo_sets.fitted_projection(encoder, sets, seen, config)
        obs_encoder = ObservationEncoder(encoder, project, robot.scale_proprio)
        tasks, features, shown = _encode_demos(job, sets, pools, obs_encoder)
        for episode in episodes:
            episode.features = list(project(np.stack(episode.features)))
            episode.proprio = list(robot.scale_proprio(np.stack(episode.proprio)))

    with timing.phase("fits"):
        torch.manual_seed(job.seed)
        policy = Policy(config, obs_encoder, tasks, action_dim, hardware.device, robot.dynamics)
        practice = _new_practice(job, robot, sets, pools)
        if practice:
            for episode in episodes:
                practice.add(episode, policy)
            practice.refit(policy, features, practising=True)
        elif policy.cloned:
            actions = policy.fit_clone(shown, seeds.generator(seeds.Stream.BASE_POLICY, job.seed))
            policy.actor.keep_to(torch.from_numpy(actions))
        learner = Learner(policy, features, job.seed, hardware)
        for episode in episodes:
            learner.add(episode)
        learner.refit(config.embedding.fit_updates)
    return policy, learner, practice, episodes


def _new_practice(
    job: Job, robot: warm_up.Robot, sets: Sequence[demo_sets.DemoSet], pools: Sequence[EnvPool]
) -> Practice | None:
    if not robot.dynamics:
        return None
    share = close_up_share(robot.dynamics.reach)
    tasks = [TaskPractice(Labeller(np.stack(each.stills), robot.fingers, share)) for each in sets]
    if job.init_from:
        for task, pool in zip(tasks, pools, strict=True):
            task.first_frames = inheritance.first_frames(job, pool)
    finds_grip = not (job.init_from or has_one_hand(job.tasks[0]))
    return Practice(robot.dynamics, tasks, robot.silhouettes, bool(job.init_from), finds_grip)


def _encode_demos(
    job: Job,
    sets: Sequence[demo_sets.DemoSet],
    pools: Sequence[EnvPool],
    obs_encoder: ObservationEncoder,
) -> tuple[list[TaskDemos], list[list[Array]], list[list[Examples]]]:
    """For each task: its plans, each demo's features while it moves, and examples to clone."""
    config, tasks, features, shown = job.config, [], [], []
    for demo_set, pool in zip(sets, pools, strict=True):
        moving, pairs = [], []
        for demo, raw, times in demo_set.encoded(obs_encoder.encoder):
            moving.append(obs_encoder.project(raw[times]))
            if config.has_base_policy and not config.labels_demos:
                # After a pause comes the action that ends it.
                actions = demo_actions.given_actions(demo, pool.spec, config)[times[1:] - 1]
                pairs.append(Examples(moving[-1][:-1], actions))
        plans = np.stack([keyframes(demo, config.sample_per_seq) for demo in moving])
        bounds = np.stack([pool.spec.low, pool.spec.high])
        tasks.append(TaskDemos(pool.spec.text, demo_set.clips, plans, bounds))
        features.append(moving)
        shown.append(pairs)
    return tasks, features, shown
