"""Replay of whole episodes. Each step is stored as it was acted, and only rewards change."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from subgoal_sac.agents.networks import observation
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.records import Outcomes, pad


class Batch(NamedTuple):
    observations: Tensor
    actions: Tensor
    returns: Tensor  # over up to n steps
    discounts: Tensor  # on the value of next_observations; 0 past a terminal state
    next_observations: Tensor


@dataclass(frozen=True)
class Layout:
    episodes: int
    horizon: int
    feature_dim: int
    proprio_dim: int
    action_dim: int
    subgoal_dim: int
    base_dim: int
    # An episode that keeps to one plan stores a goal for each of its keyframes, and not each step.
    keyframes: int = 0

    def fields(self) -> dict[str, tuple[tuple[int, ...], torch.dtype]]:
        """The shape and type of each field of one episode."""
        steps, frames = self.horizon, self.horizon + 1
        return {
            "features": ((frames, self.feature_dim), torch.float16),
            "proprio": ((frames, self.proprio_dim), torch.float16),
            "goal": ((self.keyframes or frames, self.subgoal_dim), torch.float16),
            "task": ((), torch.int64),
            "actions": ((steps, self.action_dim), torch.float32),
            "duration": ((steps,), torch.float32),
            "success": ((steps,), torch.float32),
            "predicted": ((steps,), torch.float32),
            "length": ((), torch.int64),
            "terminated": ((), torch.bool),
            "passed": ((frames,), torch.int16),
            "distance": ((frames,), torch.float32),
            "progress": ((frames,), torch.float32),
            "rewards": ((steps,), torch.float32),
            "base": ((frames, self.base_dim), torch.float16),
        }

    def bytes(self) -> int:
        fields = self.fields().values()
        return self.episodes * sum(math.prod(shape) * kind.itemsize for shape, kind in fields)


class Replay:
    """A ring of episode slots."""

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self.layout = layout
        self.added = 0
        self._device = device
        self._data = {
            name: torch.empty((layout.episodes, *shape), dtype=kind, device=device)
            for name, (shape, kind) in layout.fields().items()
        }
        self._ends = np.zeros(0, np.int64)  # running total of the episodes' lengths

    def __len__(self) -> int:
        return min(self.added, self.layout.episodes)

    def add(self, episode: Mapping[str, Array]) -> Array:
        """Stores an unpadded episode over the oldest. Label the slots returned before sampling."""
        slot = self.added % self.layout.episodes
        if keyframes := self.layout.keyframes:
            goals = np.zeros((keyframes, self.layout.subgoal_dim), np.float16)
            goals[self._subgoals(episode["passed"])] = episode["goal"]
            episode = {**episode, "goal": goals}
        for name, values in episode.items():
            field = self._data[name]
            padded = pad(values, field.shape[1]) if values.ndim else values
            field[slot] = torch.from_numpy(padded).to(field)
        self.added += 1
        self._count_steps()
        return np.array([slot])

    def read(self, name: str, slots: slice | Array = slice(None)) -> Array:
        return self._data[name][: len(self)][slots].cpu().numpy()

    def outcomes(self, slots: slice | Array = slice(None)) -> Outcomes:
        names = "length", "duration", "success", "predicted", "terminated"
        return Outcomes(*(self.read(name, slots) for name in names))

    def pick(self, name: str, slots: Array, times: Array) -> Array:
        return self._data[name][slots, times].cpu().numpy()

    def label(self, slots: Array, **fields: Array) -> None:
        """Sets fields that refits change."""
        for name, values in fields.items():
            field = self._data[name]
            field[: len(self)][slots] = torch.from_numpy(values).to(field)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Slots and times, uniform over the stored steps."""
        picks = rng.integers(self._ends[-1], size=count)
        slots = np.searchsorted(self._ends, picks, side="right")
        times = picks - np.where(slots > 0, self._ends[slots - 1], 0)
        return torch.from_numpy(slots).to(self._device), torch.from_numpy(times).to(self._device)

    def batch(
        self, slots: Tensor, times: Tensor, n_step: int, discount: float, stack: int
    ) -> Batch:
        """Discounts by the time really taken, and bootstraps at a time-out."""
        data = self._data
        length = data["length"][slots]
        window = times[:, None] + torch.arange(n_step, device=self._device)
        inside = window < length[:, None]
        steps = slots[:, None], window.clamp(max=self.layout.horizon - 1)
        durations = data["duration"][steps] * inside
        elapsed = durations.cumsum(1)
        returns = (data["rewards"][steps] * inside * discount ** (elapsed - durations)).sum(1)
        later = torch.minimum(times + n_step, length)
        ended = data["terminated"][slots] & (later == length)
        return Batch(
            self._observe(slots, times, stack),
            data["actions"][slots, times],
            returns,
            discount ** elapsed[:, -1] * ~ended,
            self._observe(slots, later, stack),
        )

    def _observe(self, slots: Tensor, times: Tensor, stack: int) -> Tensor:
        def rows(name: str, positions: Tensor) -> Tensor:
            field = self._data[name]  # index_select is much faster than indexing on a CPU
            flat = (slots[:, None] * field.shape[1] + positions).flatten()
            return field.flatten(0, 1).index_select(0, flat).unflatten(0, positions.shape)

        history = (times[:, None] + torch.arange(1 - stack, 1, device=self._device)).clamp(min=0)
        now = times[:, None]
        subgoal = self._subgoals(rows("passed", now).long()) if self.layout.keyframes else now
        others = (rows(name, now)[:, 0] for name in ("proprio", "base"))
        return observation(rows("features", history), rows("goal", subgoal)[:, 0], *others)

    def _subgoals(self, passed: Any) -> Any:
        return (passed + 1).clip(max=self.layout.keyframes - 1)

    def _count_steps(self) -> None:
        self._ends = self.read("length").cumsum()

    def state(self) -> dict[str, Any]:
        return {"added": self.added, "data": {name: self.read(name) for name in self._data}}

    def load_state(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        for name, stored in state["data"].items():
            self._data[name][: len(self)].copy_(torch.as_tensor(stored))
        self._count_steps()
