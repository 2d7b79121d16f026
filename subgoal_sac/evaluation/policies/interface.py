"""What a rollout or a server asks of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.policies.options import FOREIGN_CONFIG


@dataclass(frozen=True)
class Query:
    """One episode at one moment."""

    episode_id: str
    text: str  # its instruction
    images: dict[str, Array]  # by camera: [history, height, width, 3]
    state: Array  # [history, dim]
    seed: int  # for this call's random draws
    task: str = ""  # the text of its task, where that is known


class ChunkPolicy(ABC):
    name: str  # an evaluation goes on only with a policy of the same name
    fingerprint = ""  # of all that decides its actions; empty if that cannot be known
    env_name = ""
    options: Mapping[str, Any] = MappingProxyType({})  # its own defaults
    config: Mapping[str, Any] = MappingProxyType(FOREIGN_CONFIG)
    looks = True  # whether it needs images
    denoises = False  # whether it can take guidance
    weak: "ChunkPolicy | None" = None

    @abstractmethod
    def sample(self, queries: Sequence[Query], count: int, guidance: float) -> Array:
        """`[queries, count, horizon, action]`. With guidance, a history is one step longer."""

    def meet(self, pool: EnvPool, starts: Mapping[str, int]) -> None:  # noqa: B027
        """Before a task's episodes, whose starts it is told by their ids."""

    def normalise(self, actions: Array) -> Array:
        return actions

    def finish(self, last: Query) -> dict[str, Any]:
        """Forgets an episode. Returns what only the policy knows of it."""
        return {}

    def forget(self, episode_id: str) -> None:  # noqa: B027
        """Drops an episode, if it is known, and computes nothing."""

    def close(self) -> None:  # noqa: B027
        pass


def finite(name: str, actions: Array) -> Array:
    """Every action passes through here on its way to a robot."""
    if not np.isfinite(actions).all():
        raise UserError(f"Actions from {name} are not finite. Check its weights and its inputs.")
    return actions


def as_chunks(name: str, actions: Any, leading: tuple[int, ...]) -> Array:
    """`[*leading, horizon, action]`. A single action is a chunk of one."""
    try:
        chunks = np.array(
            actions.detach().float().cpu() if hasattr(actions, "detach") else actions, float
        )
    except (TypeError, ValueError):
        raise UserError(f"{name} gave {type(actions).__name__}, not an array of actions.") from None
    shape = chunks.shape
    if shape[: len(leading)] != leading or len(shape) - len(leading) not in (1, 2) or 0 in shape:
        wanted = ", ".join([*map(str, leading), "horizon", "action"])
        raise UserError(f"{name} gave actions of shape {shape}, not ({wanted}).")
    return chunks.reshape(*leading, -1, shape[-1])
