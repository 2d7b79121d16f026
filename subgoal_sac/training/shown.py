"""Demos with actions, retold as episodes at the agent's own pace."""

from itertools import islice

import numpy as np

from subgoal_sac import seeds
from subgoal_sac.config import Config
from subgoal_sac.datasets.store import DemoSet
from subgoal_sac.errors import UserError
from subgoal_sac.images import resize
from subgoal_sac.records import Array
from subgoal_sac.training.policy import Policy
from subgoal_sac.training.rollouts import Episode


def shown_episodes(demos: DemoSet, policy: Policy) -> list[Episode]:
    """Each demo gives one episode for every step at which an agent step could begin."""
    config = policy.config
    episodes: list[Episode] = []
    for index, demo in enumerate(islice(demos, config.demos.episodes)):
        steps, width = len(demo.frames) - 1, policy.action_dim // config.chunk_len
        name = f"Episode {index} of {demos.folder}"
        if demo.actions.shape != (steps, width) or not (np.abs(demo.actions) <= 1).all():
            raise UserError(f"{name} needs {steps} actions of {width} values, each in [-1, 1].")
        readings = demo.hand[..., : policy.hand_dim]
        if readings.shape != (steps + 1, policy.hand_dim) or not np.isfinite(readings).all():
            raise UserError(f"{name} lacks hand readings. Record it again, or set use_hand=false.")
        if steps > config.episode_length:
            raise UserError(f"{name} takes {steps} steps. Raise episode_length.")
        features = policy.senses.features(resize(demo.frames, config.render.image_size))
        hand = policy.senses.scale_hand(readings)
        for first in range(min(config.stride, steps)):
            key = seeds.start(seeds.Stream.CLONING, len(episodes))
            episodes.append(
                retell(key, features[first:], hand[first:], demo.actions[first:], config)
            )
    return episodes


def retell(key: int, features: Array, hand: Array, actions: Array, config: Config) -> Episode:
    """A repeated action is the mean of those it stands for. The last step is the success."""
    times = np.append(np.arange(0, len(actions), config.stride), len(actions))
    window = times[:-1, None] + np.arange(config.chunk_len * config.action_repeat)
    held = actions[window.clip(max=len(actions) - 1)]
    chunks = held.reshape(len(window), config.chunk_len, config.action_repeat, -1).mean(axis=2)
    return Episode(
        key,
        start=key,
        features=list(features[times]),
        hand=list(hand[times]),
        actions=list(chunks.reshape(len(window), -1)),
        sim_steps=np.diff(times).tolist(),
        successes=[0] * (len(window) - 1) + [1],
    )
