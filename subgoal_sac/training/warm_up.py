"""From nothing to a first policy: demos, the encoder, random episodes and the projection."""

from collections.abc import Sequence

import numpy as np
import torch
from tqdm import tqdm

from subgoal_sac import seeds
from subgoal_sac.agents.guide import Examples
from subgoal_sac.config import Job
from subgoal_sac.datasets.keyframes import keyframes
from subgoal_sac.encoders import projection
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.errors import UserError
from subgoal_sac.imitation.inverse_dynamics import InverseDynamics, Trajectory
from subgoal_sac.records import Array
from subgoal_sac.tasks import has_one_hand
from subgoal_sac.training import examples, lessons
from subgoal_sac.training.hardware import Hardware
from subgoal_sac.training.learner import Learner, check_memory, replay_layout
from subgoal_sac.training.plans import TaskDemos
from subgoal_sac.training.policy import Policy
from subgoal_sac.training.practice import Practice, TaskPractice
from subgoal_sac.training.rollouts import Episode, Judge, Rollouts
from subgoal_sac.training.senses import Senses
from subgoal_sac.training.switch import check_planner

# Random actions hold their direction; independent ones would only tremble near the start.
CORRELATION = 0.9


def new_episode(job: Job, stream: seeds.Stream, index: int) -> Episode:
    """A training or validation episode. Tasks take turns."""
    key = seeds.start(stream, index, job.seed)
    start = (
        key
        if job.randomize_initial_state
        else seeds.start(seeds.Stream.TRAINING_START, 0, job.seed)
    )
    return Episode(key, start, task=index % len(job.tasks))


def wander(episodes: list[Episode], action_dim: int) -> Array:
    actions = []
    for episode in episodes:
        rng = seeds.generator(seeds.Stream.WARM_UP, episode.key, len(episode.actions))
        action = rng.standard_normal(action_dim, np.float32)
        if episode.actions:
            action = CORRELATION * episode.actions[-1] + (1 - CORRELATION**2) ** 0.5 * action
        actions.append(action.clip(-1, 1))
    return np.stack(actions)


def warm_up(
    job: Job, pool: EnvPool, hardware: Hardware, judge: Judge | None
) -> tuple[Policy, Learner, Practice | None, list[Episode]]:
    """Returns a policy, its learner with the reward fitted, and the episodes that were run."""
    config, pools = job.config, pool.by_task()
    if len({len(each.spec.low) for each in pools}) > 1:
        raise UserError(f"One policy cannot learn {job.env_name}: their actions differ in size.")
    action_dim = len(pool.spec.low) * config.chunk_len
    check_memory(replay_layout(config, config.encoder.projection_dim, 0, action_dim), hardware)
    given = [lessons.open_demos(config, each) for each in pools if config.demos.path]
    backbone = lessons.chosen_backbone(config)  # before recording, since it may be misspelt
    check_planner(config, pools, hardware)
    demos = given or [lessons.open_demos(config, each) for each in pools]
    if config.demos.use_actions:
        examples.checked_actions(next(iter(demos[0])), pool.spec)
    taught = [lessons.Lesson(each, config) for each in demos]
    encoder = lessons.calibrated(backbone, taught, config, hardware)
    feature_dim = config.encoder.projection_dim or encoder.dim
    check_memory(replay_layout(config, feature_dim, 0, action_dim), hardware)

    raw_senses = Senses(encoder, projection.IDENTITY, projection.IDENTITY)
    episodes = _random_episodes(job, Rollouts(pool, raw_senses, config, judge), action_dim)
    with hardware.all_cores():
        seen = [np.stack(episode.features) for episode in episodes]
        project = lessons.fitted_projection(encoder, taught, seen, config)
    scale_hand = projection.standardisation(np.concatenate([e.hand for e in episodes]))
    senses = Senses(encoder, project, scale_hand)
    tasks, features, shown = _study(job, taught, pools, senses)
    for episode in episodes:
        episode.features = list(project(np.stack(episode.features)))
        episode.hand = list(scale_hand(np.stack(episode.hand)))

    torch.manual_seed(job.seed)
    dynamics = _inverse_dynamics(job, episodes) if config.labels_demos else None
    policy, practice = Policy(config, senses, tasks, action_dim, hardware.device, dynamics), None
    if dynamics:
        practice = Practice(dynamics, [TaskPractice(np.stack(each.stills)) for each in taught])
        for episode in episodes:
            practice.add(episode, policy)
        practice.refit(policy, features, practising=True)
    elif policy.guide:
        actions = policy.fit_guide(shown, seeds.generator(seeds.Stream.GUIDE, job.seed))
        policy.actor.keep_to(torch.from_numpy(actions))
    learner = Learner(policy, features, job.seed, hardware)
    for episode in episodes:
        learner.add(episode)
    learner.refit(config.embedding.fit_updates)
    return policy, learner, practice, episodes


def _inverse_dynamics(job: Job, episodes: Sequence[Episode]) -> InverseDynamics:
    config, trajectories = job.config, []
    for episode in episodes:
        chunks = np.stack(episode.actions).reshape(len(episode.actions), config.chunk_len, -1)
        executed = chunks[:, : config.action_execute_dim].mean(axis=1)
        trajectories.append(Trajectory(np.array(episode.hand, float), executed))
    return InverseDynamics.fit(trajectories, has_one_hand(job.tasks[0]))


def _random_episodes(job: Job, rollouts: Rollouts, action_dim: int) -> list[Episode]:
    config = job.config
    count = -(-min(config.num_seed_steps, config.num_train_steps) // config.episode_length)
    count = max(count, len(job.tasks))  # each task's plans need a first frame of its own
    episodes = [new_episode(job, seeds.Stream.TRAINING_START, index) for index in range(count)]
    for episode in episodes:
        episode.keep_frames = config.labels_demos
    ending = rollouts.run(episodes, lambda running: wander(running, action_dim))
    for _ in tqdm(ending, "Warming up", count, unit="episode"):
        pass
    return episodes


def _study(
    job: Job,
    taught: Sequence[lessons.Lesson],
    pools: Sequence[EnvPool],
    senses: Senses,
) -> tuple[list[TaskDemos], list[list[Array]], list[list[Examples]]]:
    """For each task: its plans, each demo's features while it moves, and the guide's examples."""
    config, tasks, features, shown = job.config, [], [], []
    for lesson, pool in zip(taught, pools, strict=True):
        moving, pairs = [], []
        for demo, raw, times in lesson.encoded(senses.encoder):
            moving.append(senses.project(raw[times]))
            if config.guided and not config.labels_demos:  # after a pause, the action that ends it
                actions = examples.given_actions(demo, pool.spec, config)[times[1:] - 1]
                pairs.append(Examples(moving[-1][:-1], actions))
        plans = np.stack([keyframes(demo, config.sample_per_seq) for demo in moving])
        bounds = np.stack([pool.spec.low, pool.spec.high])
        tasks.append(TaskDemos(pool.spec.text, lesson.clips, plans, bounds))
        features.append(moving)
        shown.append(pairs)
    return tasks, features, shown
