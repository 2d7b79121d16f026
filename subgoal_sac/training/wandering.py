"""The random actions of warm-up."""

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.records import POSITION, Array
from subgoal_sac.imitation.demo_actions import held
from subgoal_sac.robots.pose import WRIST

# Random actions hold their direction; independent ones would only tremble near the start.
CORRELATION = 0.9

LEG = 12  # agent steps toward each of a hand's targets
REST = 3  # the last of those, in which only the gripper moves, to show where its fingers are
RANGE = 0.25  # metres from the start, along each axis; further off, it would leave the picture
FULL_SPEED_GAP = 0.08  # metres
HEIGHT = 2
WRIST_SWING = np.array([0.05, 0.05, 0.3])  # tasks turn a hand about the vertical most


def correlated_noise(episodes: list[Episode], size: int) -> Array:
    actions = []
    for episode in episodes:
        action = _draws(episode, len(episode.actions)).standard_normal(size, np.float32)
        if episode.actions:
            action = CORRELATION * episode.actions[-1] + (1 - CORRELATION**2) ** 0.5 * action
        actions.append(action.clip(-1, 1))
    return np.stack(actions)


def wandering_hand(episodes: list[Episode], size: int, config: Config) -> Array:
    """From one random target to the next. The episodes' readings must be unscaled."""
    actions = []
    for episode in episodes:
        leg, step = divmod(len(episode.actions), LEG)
        last, target = (_draws(episode, index).uniform(-1, 1, size) for index in (leg, leg + 1))
        action = _draws(episode, leg, step).uniform(-1, 1, size)
        if action[WRIST].size:
            # Such hands start at the top of the stock picture. Above it, all poses look alike.
            target[HEIGHT] = -abs(target[HEIGHT])
        if step < LEG - REST:
            gap = (episode.proprio[0] - episode.proprio[-1])[POSITION] + RANGE * target[POSITION]
            action[POSITION] = (gap / FULL_SPEED_GAP + 0.3 * action[POSITION]).clip(-1, 1)
            turn = (target - last * bool(leg) + action)[WRIST] / 2
            action[WRIST] = WRIST_SWING[: len(turn)] * turn
            action[-1] = np.sign(target[-1])
        else:
            action[:-1], action[-1] = 0, -np.sign(target[-1])
        actions.append(action)
    return held(np.array(actions, np.float32), config)


def _draws(episode: Episode, *counters: int) -> np.random.Generator:
    return seeds.generator(seeds.Stream.WARM_UP, episode.key, *counters)
