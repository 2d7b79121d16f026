"""From nothing to a first policy: demos, the encoder, warm-up and the first fits."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from subgoal_sac.agents.policy import Policy
from subgoal_sac.assembly import TaskModel
from subgoal_sac.config import Job
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import Array
from subgoal_sac.core.tasks import GYM, family, has_one_hand
from subgoal_sac.encoders import projection
from subgoal_sac.encoders.features import FeatureEncoder, stored_encoder
from subgoal_sac.encoders.selection import choose_encoder
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import ExternalReward
from subgoal_sac.imitation import demo_actions
from subgoal_sac.imitation.behaviour_cloning import Examples
from subgoal_sac.perception import scene
from subgoal_sac.perception.appearance import appearance_offset, without_offset
from subgoal_sac.perception.fingers import close_up_share
from subgoal_sac.preprocessing import demo_sets
from subgoal_sac.training import inheritance, warm_up
from subgoal_sac.training.learner import Learner, check_memory, replay_layout
from subgoal_sac.training.practice import Practice, TaskPractice
from subgoal_sac.training.switch import check_planner
from subgoal_sac.utils import timing
from subgoal_sac.utils.hardware import Hardware
from subgoal_sac.video_planner import pixel_training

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
    if not config.plans_from_frames and (keys := pixel_training.changed_keys(config.planner)):
        log.warning("%s shape only the pixel model. To train that, set planner.model=pixels.", keys)
    action_dim = len(pool.spec.low) * config.chunk_len
    check_memory(replay_layout(config, config.encoder.projection_dim, 0, action_dim), hardware)
    with timing.phase("demos"):
        given = [demo_sets.open_demos(config, each) for each in pools if config.demos.path]
        backbone = demo_sets.chosen_backbone(config)  # before recording, since it may be misspelt
        if config.labels_demos:
            backbone.check_has_map()
        source = inheritance.read_source(job, pool, backbone) if job.init_from else None
        check_planner(config, pools, hardware)
        demos = given or [demo_sets.open_demos(config, each) for each in pools]
        if config.demos.use_actions:
            demo_actions.checked_actions(next(iter(demos[0])), pool.spec)
        sets = [demo_sets.DemoSet(each, config) for each in demos]
    samples = demo_sets.typical_frames(sets)
    with timing.phase("warm_up"):
        episodes = [] if source else warm_up.random_episodes(job, pool, external_reward)
        robot = source.robot if source else warm_up.study_robot(job, episodes)

    with timing.phase("encoder"):
        if source:
            frozen = stored_encoder(backbone, source.encoder, samples, config, hardware)
        else:
            probe = warm_up.probe(episodes, robot)
            frozen = choose_encoder(backbone, config.encoder.precision, samples, probe, hardware)
        feature_dim = config.encoder.projection_dim or frozen.dim
        check_memory(replay_layout(config, feature_dim, 0, action_dim), hardware)
        with hardware.all_cores():
            seen = [frame for episode in episodes for frame in episode.frames]
            seen = seen[:: -(-len(seen) // projection.MAX_FITTED_FRAMES) or 1]
            encoder = FeatureEncoder(
                frozen, demo_sets.fitted_projection(frozen, sets, seen, config)
            )
        tasks, features, shown = _encode_demos(job, sets, pools, encoder)

    with timing.phase("fits"):
        torch.manual_seed(job.seed)
        policy = Policy(config, encoder, robot.pose_map, tasks, hardware.device, robot.dynamics)
        practice = None
        if robot.dynamics:
            practice = _begin_practice(job, policy, robot, sets, pools, episodes)
            practice.refit(policy, features, practising=True)
        elif policy.cloned:
            actions = policy.fit_clone(shown, seeds.generator(seeds.Stream.BASE_POLICY, job.seed))
            policy.actor.keep_to(torch.from_numpy(actions))
        learner = Learner(policy, features, job.seed, hardware)
        for episode in episodes:
            learner.add(_tracked(episode, policy))
        learner.refit(config.embedding.fit_updates)
    return policy, learner, practice, episodes


def _begin_practice(
    job: Job,
    policy: Policy,
    robot: warm_up.Robot,
    sets: Sequence[demo_sets.DemoSet],
    pools: Sequence[EnvPool],
    episodes: Sequence[Episode],
) -> Practice:
    """Gives the policy each task's keypoints and pose reader."""
    assert robot.dynamics
    config, encode, tasks = job.config, policy.encoder.frozen.maps, []
    prior, close_up = robot.silhouettes if job.init_from else None, close_up_share(robot.pose_map)
    for index, (demo_set, pool) in enumerate(zip(sets, pools, strict=True)):
        firsts, demos = warm_up.first_frames(job, pool), np.stack(demo_set.stills)
        # Our own recordings already look like the live camera.
        offset = appearance_offset(demos[:, 0], firsts) * bool(config.demos.path)
        tasks.append(TaskPractice(demos, offset))
        demos = without_offset(demos, offset)
        reader = scene.new_reader(demos, encode)
        policy.readers.append(
            replace(reader, fingers=robot.fingers, close_up=close_up, prior=prior)
        )
        if config.follows:
            films = [np.stack(episode.frames) for episode in episodes if episode.task == index]
            rng = seeds.generator(seeds.Stream.KEYPOINTS, job.seed, index)
            detector = scene.fit_detector(firsts, demos, films, encode, config.keypoints, rng)
            policy.tasks[index] = replace(policy.tasks[index], detector=detector)
    finds_grip = not (job.init_from or has_one_hand(job.tasks[0]))
    # An env may have a shorter time limit of its own, which only its episodes show.
    limit = max((len(e.actions) for e in episodes if not e.terminated), default=config.horizon)
    duration = max(2, round(config.demo_duration * limit / config.horizon))
    practice = Practice(tasks, robot.silhouettes, duration, bool(job.init_from), finds_grip)
    for episode in episodes:
        poses = policy.pose_map(np.stack(episode.proprio))
        practice.add(replace(episode, proprio=list(poses)), policy)
    return practice


def _tracked(random: Episode, policy: Policy) -> Episode:
    """A warm-up episode, as the agent would have seen it."""
    episode = replace(random, proprio=[])
    moments = ((*pair, random.task) for pair in zip(random.frames, random.proprio, strict=True))
    for obs in policy.obs_encoder.encode(moments):
        policy.observe(episode, obs)
    return episode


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
