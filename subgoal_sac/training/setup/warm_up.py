"""The random episodes that a run begins with, and what they show of the robot."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subgoal_sac.config import Config, Job
from subgoal_sac.core import console, seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.tasks import Body
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import EpisodeDriver, ExternalReward
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.perception.encoders.selection import Probe
from subgoal_sac.perception.fingers import locate_fingers
from subgoal_sac.perception.thumbnails import thumbnails
from subgoal_sac.robots.calibration import calibrate, fit_pose_map, with_units
from subgoal_sac.robots.dynamics import Trajectory
from subgoal_sac.robots.random_actions import correlated_noise, wandering_hand
from subgoal_sac.robots.robot import Robot

log = logging.getLogger(__name__)

PROBED_STEPS = 500  # agent steps


class Calibration(NamedTuple):
    """What holds for every task. Only a run that labels its demos knows where its fingers are."""

    robot: Robot
    fingers: Array | None = None


@dataclass
class RandomDriver(EpisodeDriver):
    body: Body

    def choose(self, episode: Episode) -> Array:
        config, size = self.config, len(self.pool.spec.low)
        if self.body is Body.UNKNOWN or not config.has_waypoints:
            return correlated_noise(episode, size * config.chunk_len)
        action = wandering_hand(episode, size, self.body, config.practice.reach)
        return np.tile(action, config.chunk_len)


def new_episode(job: Job, stream: seeds.Stream, index: int) -> Episode:
    """A training or validation episode. Tasks take turns."""
    key = seeds.start(stream, index, job.seed)
    fixed = seeds.start(seeds.Stream.TRAINING_START, 0, job.seed)
    return Episode(key, key if job.randomize_initial_state else fixed, task=index % len(job.tasks))


def random_episodes(
    job: Job, pool: EnvPool, external_reward: ExternalReward | None
) -> list[Episode]:
    """With their frames and raw proprioception."""
    config, tasks = job.config, len(job.tasks)
    steps = config.num_seed_steps * (tasks if config.has_waypoints else 1)
    count = max(-(-min(steps, config.num_train_steps) // config.episode_length), tasks)
    episodes = [new_episode(job, seeds.Stream.TRAINING_START, index) for index in range(count)]
    episodes = [replace(episode, keep_frames=True) for episode in episodes]
    driver = RandomDriver(pool, config, job.body, external_reward=external_reward)
    list(console.track(RolloutRunner(pool, driver).run(episodes), "Warming up", count, "episodes"))
    return episodes


def first_frames(job: Job, pool: EnvPool) -> Array:
    """Of training starts, in which the objects are found. It takes no step."""
    count, frames = job.config.keypoints.starts, []
    starts = [new_episode(job, seeds.Stream.TRAINING_START, i).start for i in range(count)]
    for first in range(0, count, pool.size):
        calls = {env: (start,) for env, start in enumerate(starts[first : first + pool.size])}
        frames += [result.frame for result in pool.stream("reset", calls)]
    return np.stack(frames)


def study_robot(job: Job, episodes: Sequence[Episode]) -> Calibration:
    config, body = job.config, job.body
    raw = [Trajectory(np.array(e.proprio, float), _executed(e, config)) for e in episodes]
    if not config.has_waypoints:
        return Calibration(Robot(with_units(fit_pose_map(raw, Body.UNKNOWN), raw)))
    videos = [np.stack(episode.frames) for episode in episodes]
    seen = np.concatenate([thumbnails(video) for video in videos])
    robot = calibrate(raw, seen, body, config.env.gripper)
    if (dynamics := robot.dynamics) and body is Body.UNKNOWN:
        log.info(
            "The pose has %d values, %s a gripper (env.gripper). Actions are %s.",
            len(dynamics.reach),
            "the last of them" if dynamics.gripper.size else "without",
            "targets" if dynamics.absolute else "velocities or deltas",
        )
    poses = [robot.pose_map(each.poses).astype(float) for each in raw]
    fingers = None if body is Body.UNKNOWN else locate_fingers(videos, poses)
    return Calibration(robot, fingers)


def probe(episodes: Sequence[Episode], robot: Robot) -> Probe | None:
    """What the encoder's stage and precision are chosen by, if the robot has readings."""
    frames = [frame for episode in episodes for frame in episode.frames][:PROBED_STEPS]
    proprio = np.concatenate([episode.proprio for episode in episodes])[:PROBED_STEPS]
    return Probe(np.stack(frames), robot.pose_map.continuous(proprio)) if proprio.size else None


def _executed(episode: Episode, config: Config) -> Array:
    chunks = np.stack(episode.actions).reshape(len(episode.actions), config.chunk_len, -1)
    return chunks[:, : config.action_execute_dim].mean(axis=1)
