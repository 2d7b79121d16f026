"""Demos' actions, as the chunks that a policy gives."""

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Demo, EnvSpec
from subgoal_sac.datasets.actions import FRAMES_ALONE

ROUNDING = 1e-3  # of an action's range


def checked_actions(demo: Demo, spec: EnvSpec) -> Array:
    """The demo's actions in [-1, 1], once they are known to fit the simulator."""
    shape = len(demo.frames) - 1, len(spec.low)
    if demo.actions is None or demo.actions.shape != shape or not np.isfinite(demo.actions).all():
        found = "none, or only absolute poses" if demo.actions is None else demo.actions.shape
        raise UserError(
            f"A demo needs finite actions of shape {shape} for this simulator, and has {found}. "
            f"{FRAMES_ALONE}"
        )
    excess = np.maximum(demo.actions - spec.high, spec.low - demo.actions)
    if len(beyond := np.argwhere(excess > ROUNDING * np.maximum(spec.high - spec.low, ROUNDING))):
        step, column = beyond[0]
        raise UserError(
            f"At step {step} of a demo, action {column} is {demo.actions[step, column]:.4g}, but "
            f"the simulator takes {spec.low[column]:g} to {spec.high[column]:g}. Convert the demos "
            f"to its units, or correct its action space. {FRAMES_ALONE}"
        )
    return spec.to_unit(demo.actions).clip(-1, 1)


def as_chunks(actions: Array, config: Config) -> Array:
    """The chunk that starts at each of `[steps, action]`. A held action is the mean of those."""
    means = window(actions, np.arange(config.action_repeat)).mean(axis=1)
    return window(means, config.action_repeat * np.arange(config.chunk_len)).reshape(len(means), -1)


def window(rows: Array, offsets: Array) -> Array:
    """`[steps, offsets, ...]`; the first and last rows go on past the ends."""
    return rows[(np.arange(len(rows))[:, None] + offsets).clip(0, len(rows) - 1)]
