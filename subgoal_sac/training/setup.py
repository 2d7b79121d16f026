"""From nothing to a first policy: demos, the encoder, random episodes and the projection."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from tqdm import tqdm

from subgoal_sac.agents.policy import Policy
from subgoal_sac.config import Job
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import Array
from subgoal_sac.core.tasks import has_one_hand
from subgoal_sac.encoders import projection
from subgoal_sac.encoders.observation import ObservationEncoder
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import AgentDriver, ExternalReward
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.imitation import demo_actions
from subgoal_sac.imitation.behaviour_cloning import Examples
from subgoal_sac.imitation.inverse_dynamics import InverseDynamics, Trajectory
from subgoal_sac.preprocessing import demo_sets
from subgoal_sac.training.learner import Learner, check_memory, replay_layout
from subgoal_sac.training.practice import Practice, TaskPractice
from subgoal_sac.training.switch import check_planner
from subgoal_sac.utils.hardware import Hardware
from subgoal_sac.video_planner.sources import TaskDemos

# Random actions hold their direction; independent ones would only tremble near the start.
CORRELATION = 0.9
# Between a hand's position and its gripper, in readings and in actions. Turning is far from linear,
# so the base policy holds the wrist still, and leaves it to SAC.
WRIST = slice(3, -1)


def new_episode(job: Job, stream: seeds.Stream, index: int) -> Episode:
    """A training or validation episode. Tasks take turns."""
    key = seeds.start(stream, index, job.seed)
    fixed = seeds.start(seeds.Stream.TRAINING_START, 0, job.seed)
    return Episode(key, key if job.randomize_initial_state else fixed, task=index % len(job.tasks))


def correlated_noise(episodes: list[Episode], moved: Array) -> Array:
    """`moved` is 1 for the action values that vary, and 0 for the rest."""
    actions = []
    for episode in episodes:
        rng = seeds.generator(seeds.Stream.WARM_UP, episode.key, len(episode.actions))
        action = moved * rng.standard_normal(len(moved), np.float32)
        if episode.actions:
            action = CORRELATION * episode.actions[-1] + (1 - CORRELATION**2) ** 0.5 * action
        actions.append(action.clip(-1, 1))
    return np.stack(actions)


def warm_up(
    job: Job, pool: EnvPool, hardware: Hardware, external_reward: ExternalReward | None
) -> tuple[Policy, Learner, Practice | None, list[Episode]]:
    """Returns a policy, its learner with the reward fitted, and the episodes that were run."""
    config, pools = job.config, pool.by_task()
    if len({len(each.spec.low) for each in pools}) > 1:
        raise UserError(f"One policy cannot learn {job.env_name}: their actions differ in size.")
    action_dim = len(pool.spec.low) * config.chunk_len
    check_memory(replay_layout(config, config.encoder.projection_dim, 0, action_dim), hardware)
    given = [demo_sets.open_demos(config, each) for each in pools if config.demos.path]
    backbone = demo_sets.chosen_backbone(config)  # before recording, since it may be misspelt
    check_planner(config, pools, hardware)
    demos = given or [demo_sets.open_demos(config, each) for each in pools]
    if config.demos.use_actions:
        demo_actions.checked_actions(next(iter(demos[0])), pool.spec)
    sets = [demo_sets.DemoSet(each, config) for each in demos]
    encoder = demo_sets.calibrated(backbone, sets, config, hardware)
    feature_dim = config.encoder.projection_dim or encoder.dim
    check_memory(replay_layout(config, feature_dim, 0, action_dim), hardware)

    raw_encoder = ObservationEncoder(encoder, projection.IDENTITY, projection.IDENTITY)
    moved = np.ones(len(pool.spec.low), np.float32)
    if config.labels_demos and has_one_hand(job.tasks[0]):
        moved[WRIST] = 0
    explore = partial(correlated_noise, moved=np.tile(moved, config.chunk_len))
    episodes = _random_episodes(
        job, AgentDriver(pool, raw_encoder, config, explore, external_reward)
    )
    with hardware.all_cores():
        seen = [np.stack(episode.features) for episode in episodes]
        project = demo_sets.fitted_projection(encoder, sets, seen, config)
    scale_proprio = projection.standardisation(np.concatenate([e.proprio for e in episodes]))
    obs_encoder = ObservationEncoder(encoder, project, scale_proprio)
    tasks, features, shown = _encode_demos(job, sets, pools, obs_encoder)
    for episode in episodes:
        episode.features = list(project(np.stack(episode.features)))
        episode.proprio = list(scale_proprio(np.stack(episode.proprio)))

    torch.manual_seed(job.seed)
    dynamics = _inverse_dynamics(job, episodes) if config.labels_demos else None
    policy = Policy(config, obs_encoder, tasks, action_dim, hardware.device, dynamics)
    practice = None
    if dynamics:
        practice = Practice(dynamics, [TaskPractice(np.stack(each.stills)) for each in sets])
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


def _inverse_dynamics(job: Job, episodes: Sequence[Episode]) -> InverseDynamics:
    config, trajectories, one_hand = job.config, [], has_one_hand(job.tasks[0])
    for episode in episodes:
        chunks = np.stack(episode.actions).reshape(len(episode.actions), config.chunk_len, -1)
        executed = chunks[:, : config.action_execute_dim].mean(axis=1)
        poses = np.array(episode.proprio, float)
        if one_hand:
            poses[:, WRIST] = 0
        trajectories.append(Trajectory(poses, executed))
    return InverseDynamics.fit(trajectories, one_hand)


def _random_episodes(job: Job, driver: AgentDriver) -> list[Episode]:
    config = job.config
    count = -(-min(config.num_seed_steps, config.num_train_steps) // config.episode_length)
    count = max(count, len(job.tasks))  # each task's plans need a first frame of its own
    episodes = [new_episode(job, seeds.Stream.TRAINING_START, index) for index in range(count)]
    for episode in episodes:
        episode.keep_frames = config.labels_demos
    ending = RolloutRunner(driver.pool, driver).run(episodes)
    for _ in tqdm(ending, "Warming up", count, unit="episode"):
        pass
    return episodes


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
