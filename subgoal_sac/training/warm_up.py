"""From nothing to a first policy: demos, the encoder, random episodes and the projection."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from subgoal_sac import seeds
from subgoal_sac.config import Config, Job
from subgoal_sac.datasets.keyframes import keyframes, without_idling
from subgoal_sac.datasets.recording import cached_recording
from subgoal_sac.datasets.store import DemoSet
from subgoal_sac.encoders import projection
from subgoal_sac.encoders.backbones import load_backbone
from subgoal_sac.encoders.frozen import FrozenEncoder
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.errors import UserError
from subgoal_sac.images import resize
from subgoal_sac.records import Array
from subgoal_sac.training.hardware import Hardware
from subgoal_sac.training.learner import Learner, check_memory, replay_layout
from subgoal_sac.training.policy import Policy
from subgoal_sac.training.rollouts import Episode, Rollouts, Senses
from subgoal_sac.training.shown import shown_episodes

log = logging.getLogger(__name__)

# Random actions hold their direction; independent ones would only tremble near the start.
CORRELATION = 0.8
SPREAD = 0.7


def new_episode(job: Job, stream: seeds.Stream, index: int) -> Episode:
    """A training or validation episode."""
    key = seeds.start(stream, index, job.seed)
    fixed = seeds.start(seeds.Stream.TRAINING_START, 0, job.seed)
    return Episode(key, start=key if job.randomize_initial_state else fixed)


def wander(episodes: list[Episode], action_dim: int) -> Array:
    actions = []
    for episode in episodes:
        rng = seeds.generator(seeds.Stream.WARM_UP, episode.key, len(episode.actions))
        action = SPREAD * rng.standard_normal(action_dim, np.float32)
        if episode.actions:
            action = CORRELATION * episode.actions[-1] + (1 - CORRELATION**2) ** 0.5 * action
        actions.append(action.clip(-1, 1))
    return np.stack(actions)


def warm_up(job: Job, pool: EnvPool, hardware: Hardware) -> tuple[Policy, Learner, list[Episode]]:
    """Returns a policy, its learner with the reward fitted, and the episodes that were run."""
    config = job.config
    action_dim = pool.action_dim() * config.chunk_len
    check_memory(replay_layout(config, config.encoder.projection_dim, 0, action_dim), hardware)
    demos = _given_demos(job)
    backbone = load_backbone(config.encoder.name, config.encoder.features, config.render.image_size)
    demos = demos or cached_recording(pool, config.demos.episodes, Path(config.demos.cache_dir))
    count = min(demos.episodes, config.demos.episodes)
    clips = np.stack([keyframes(video, config.sample_per_seq) for video in _videos(demos, config)])
    encoder = FrozenEncoder(
        backbone, config.encoder.precision, np.concatenate(clips), hardware.device, hardware.cores
    )
    log.info("Encoder: %s in %s, cosine %.3f", backbone.name, encoder.precision, encoder.cosine)
    feature_dim = config.encoder.projection_dim or encoder.dim
    check_memory(replay_layout(config, feature_dim, 0, action_dim), hardware)
    videos = tqdm(_videos(demos, config), "Encoding demos", count, unit="demo")
    raw_demos = [encoder(video).astype(np.float16) for video in videos]

    episodes = _random_episodes(job, pool, encoder, action_dim)
    raw = np.concatenate([*raw_demos, *(episode.features for episode in episodes)])
    with hardware.all_cores():
        project = projection.principal_components(raw, config.encoder.projection_dim)
    scale_hand = projection.standardisation(np.concatenate([e.hand for e in episodes]))
    for episode in episodes:
        episode.features = list(project(np.stack(episode.features)))
        episode.hand = list(scale_hand(np.stack(episode.hand)))
    features = [project(demo) for demo in raw_demos]
    plans = np.stack([keyframes(demo, config.sample_per_seq) for demo in features])

    torch.manual_seed(job.seed)
    senses = Senses(encoder, project, scale_hand)
    policy = Policy(config, senses, clips, plans, action_dim, hardware.device)
    shown = shown_episodes(demos, policy) if config.demos.use_actions else []
    learner = Learner(policy, features, len(shown), job.seed, hardware)
    for episode in episodes:
        learner.add(episode)
    for episode in shown:
        learner.add(episode, shown=True)
    learner.refit(config.embedding.fit_updates)
    if shown:
        learner.clone()
    return policy, learner, episodes


def _given_demos(job: Job) -> DemoSet | None:
    if not job.config.demos.path:
        return None
    demos = DemoSet(Path(job.config.demos.path))
    if demos.episodes < 1:
        raise UserError(f"{demos.folder} holds no episodes.")
    for key, wanted in (("name", job.env_name), ("camera", job.config.render.camera)):
        if demos.env.get(key) != wanted:
            raise UserError(
                f"The demos in {demos.folder} show '{demos.env.get(key)}', but this run uses "
                f"'{wanted}'. Change demos.path, --env_name or render.camera."
            )
    if demos.episodes > job.config.demos.episodes:
        log.info("Using the first %d demos; see demos.episodes.", job.config.demos.episodes)
    return demos


def _videos(demos: DemoSet, config: Config) -> Iterator[Array]:
    for index, demo in enumerate(islice(demos, config.demos.episodes)):
        frames = without_idling(resize(demo.frames, config.render.image_size))
        if len(frames) < 2:
            raise UserError(f"Nothing moves in episode {index} of {demos.folder}.")
        yield frames


def _random_episodes(
    job: Job, pool: EnvPool, encoder: FrozenEncoder, action_dim: int
) -> list[Episode]:
    config = job.config
    count = -(-min(config.num_seed_steps, config.num_train_steps) // config.episode_length)
    episodes = [new_episode(job, seeds.Stream.TRAINING_START, index) for index in range(count)]
    rollouts = Rollouts(pool, Senses(encoder, projection.IDENTITY, projection.IDENTITY), config)
    ending = rollouts.run(episodes, lambda running: wander(running, action_dim))
    return list(tqdm(ending, "Warming up", count, unit="episode"))
