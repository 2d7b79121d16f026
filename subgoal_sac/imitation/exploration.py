"""Detours from a plan's path. Noise at each step would only be cancelled at the next."""

import numpy as np

from subgoal_sac.core.records import Array
from subgoal_sac.imitation.inverse_dynamics import LOOKAHEAD, InverseDynamics
from subgoal_sac.imitation.paths import sample
from subgoal_sac.imitation.timeline import DURATION
from subgoal_sac.imitation.wrist import WRIST

KNOTS = 6
WIDE = 3.0  # times the usual spread, in half of the practice episodes
FAMILIAR = 0.08  # a novelty below which labels can be trusted
SEARCH = 9.0  # agent steps of spread for each unit of novelty above that
GRIPPER_SHIFT = 4.0  # agent steps, for each unit of spread
RANDOM_GRIPPER_SHARE = 0.4
GRIPPER_HOLD = 4  # agent steps
LETTING_GO_SHARE = 0.5


def detour(
    path: Array,
    novelty: Array,
    dynamics: InverseDynamics,
    spread: float,
    practising: bool,
    rng: np.random.Generator,
    failing: bool = False,
) -> Array:
    """What to add to `path` `[time, proprio]`. `spread` is in typical agent steps.

    Where the demos show poses unlike any that the robot has had, their labels are guesses, and
    practising those would only confirm them. So it searches more widely where `novelty` is high.
    """
    time = np.arange(len(path))
    scale = spread * dynamics.reach * (rng.choice([1, WIDE]) if practising else 1)
    search = SEARCH * (novelty[:, None] - FAMILIAR).clip(0) * dynamics.reach
    offsets = scale * _smooth_noise(path.shape, KNOTS, rng)
    offsets += search * _smooth_noise(path.shape, 2 * KNOTS, rng)
    if dynamics.gripper.size:
        commands = np.interp(time + rng.normal(0, GRIPPER_SHIFT * spread), time, path[:, -1])
        # If the gripper only ever closed in one place, the estimator would read one off the other.
        if practising and rng.random() < RANDOM_GRIPPER_SHARE:
            commands = rng.integers(2, size=len(path))[time // GRIPPER_HOLD]
        # A wrist gives fingers so many looks that the demos' last release may have been missed.
        if failing and path[0, WRIST].size and rng.random() < LETTING_GO_SHARE:
            commands[round(DURATION * (len(path) - LOOKAHEAD - 1)) :] = 0
        offsets[:, -1] = commands - path[:, -1]
    return offsets


def _smooth_noise(shape: tuple[int, ...], knots: int, rng: np.random.Generator) -> Array:
    return sample(rng.standard_normal((knots, shape[1])), np.linspace(0, knots - 1, shape[0]))
