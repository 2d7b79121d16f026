"""The random actions of warm-up."""

import numpy as np
from scipy.spatial.transform import Rotation

from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.tasks import Body
from subgoal_sac.robots.pose import HEIGHT, POSITION, WRIST
from subgoal_sac.robots.rotations import orientation

# Random actions hold their direction; independent ones would only tremble near the start.
CORRELATION = 0.9

# These were set by watching Meta-World's and robosuite's hands in their stock cameras.
LEG = 12  # agent steps toward each of a hand's targets
REST = 3  # the last of those, in which only the gripper moves, to show where its fingers are
FULL_SPEED_GAP = 0.08  # metres
WRIST_SWING = np.array([0.25, 0.25, 2.0])  # radians; tasks turn a hand about the vertical most
WRIST_SPEED = 0.5  # of the fastest


def correlated_noise(episode: Episode, size: int) -> Array:
    action = _draws(episode, len(episode.actions)).standard_normal(size, np.float32)
    if episode.actions:
        action = CORRELATION * episode.actions[-1] + (1 - CORRELATION**2) ** 0.5 * action
    return action.clip(-1, 1)


def wandering_hand(episode: Episode, size: int, body: Body, reach: float) -> Array:
    """From one random target to the next, each within `reach` metres along every axis."""
    leg, step = divmod(len(episode.actions), LEG)
    target = _draws(episode, leg + 1).uniform(-1, 1, size)
    action = _draws(episode, leg, step).uniform(-1, 1, size)
    if step >= LEG - REST:
        return np.r_[np.zeros(size - 1), -np.sign(target[-1])].astype(np.float32)
    if body is Body.HAND_WITH_WRIST:
        # Such hands start at the top of the stock picture. Above it, all poses look alike.
        target[HEIGHT] = -abs(target[HEIGHT])
        first, now = (Rotation.from_matrix(orientation(episode.proprio[t][WRIST])) for t in (0, -1))
        aim = Rotation.from_rotvec(WRIST_SWING * target[WRIST]) * first
        turn = (aim * now.inv()).as_rotvec() + 0.1 * action[WRIST]
        action[WRIST] = turn.clip(-WRIST_SPEED, WRIST_SPEED)
    gap = (episode.proprio[0] - episode.proprio[-1])[POSITION] + reach * target[POSITION]
    action[POSITION] = (gap / FULL_SPEED_GAP + 0.3 * action[POSITION]).clip(-1, 1)
    action[-1] = np.sign(target[-1])
    return action.astype(np.float32)


def _draws(episode: Episode, *counters: int) -> np.random.Generator:
    return seeds.generator(seeds.Stream.WARM_UP, episode.key, *counters)
