"""The actions that the guide first learns: a demo's own, or those inferred from its frames."""

from collections.abc import Sequence

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.datasets.inverse import InverseModel, Trial
from subgoal_sac.errors import UserError
from subgoal_sac.records import Array, Demo, EnvSpec
from subgoal_sac.training.rollouts import Episode

MAX_TRIALS = 40


def checked_actions(demo: Demo, spec: EnvSpec) -> Array:
    """In [-1, 1]."""
    shape = len(demo.frames) - 1, len(spec.low)
    if demo.actions is None or demo.actions.shape != shape or not np.isfinite(demo.actions).all():
        found = "none that can be used" if demo.actions is None else demo.actions.shape
        raise UserError(
            f"A demo needs finite actions of shape {shape} for this simulator, and has {found}. "
            "Set demos.use_actions=false to learn from the frames alone."
        )
    return spec.to_unit(demo.actions).clip(-1, 1)


def given_actions(demo: Demo, spec: EnvSpec, config: Config) -> Array:
    """The chunk that starts at each frame but the last."""
    held = window(checked_actions(demo, spec), np.arange(config.action_repeat)).mean(axis=1)
    return chunks(held, config)


def inverse_model(random: Sequence[Episode], config: Config) -> InverseModel:
    """From episodes whose features and readings are still raw."""
    trials = []
    for episode in random[:MAX_TRIALS]:
        actions = np.stack(episode.actions).reshape(len(episode.actions), config.chunk_len, -1)
        seen = (np.stack(part) for part in (episode.frames, episode.features, episode.hand))
        trials.append(Trial._make([*seen, actions[:, : config.action_execute_dim].mean(axis=1)]))
    return InverseModel(trials)


def chunks(held: Array, config: Config) -> Array:
    return window(held, config.action_repeat * np.arange(config.chunk_len)).reshape(len(held), -1)


def window(rows: Array, offsets: Array) -> Array:
    """`[steps, offsets, ...]`; the first and last rows go on past the ends."""
    return rows[(np.arange(len(rows))[:, None] + offsets).clip(0, len(rows) - 1)]
