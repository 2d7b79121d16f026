"""Replay of whole episodes. Each step is stored as it was acted, and only rewards change."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from subgoal_sac.config import SacConfig
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.records import Outcomes, pad

BATCHES_AT_ONCE = 8
RECENT_SUCCESSES = 160  # of a task; the better half of these are its best episodes
FEWEST_BEST = 8


class Batch(NamedTuple):
    inputs: Tensor
    actions: Tensor
    returns: Tensor  # over up to n steps
    discounts: Tensor  # on the value of next_inputs; 0 past a terminal state
    next_inputs: Tensor
    taught: Tensor  # the teacher's actions, with no columns if there is no teacher
    pull: Tensor  # the weight of imitating those
    anchoring: Tensor  # the weight of imitating the first actor
    cloning: Tensor  # and of imitating `actions`


def returns_to_go(rewards: Array, discount: float) -> Array:
    """`[episodes, time]`: the discounted sum of all rewards from each step on."""
    returns = rewards.copy()
    for time in reversed(range(1, rewards.shape[1])):
        returns[:, time - 1] += discount * returns[:, time]
    return returns


@dataclass(frozen=True)
class Layout:
    episodes: int
    horizon: int
    input_dim: int
    action_dim: int
    has_teacher: bool
    # An episode that keeps to one plan stores these columns for each keyframe, and not each step.
    subgoal: range = range(0)
    keyframes: int = 2

    def fields(self) -> dict[str, tuple[tuple[int, ...], torch.dtype]]:
        """The shape and type of each field of one episode."""
        steps, frames = self.horizon, self.horizon + 1
        return {
            "inputs": ((frames, self.input_dim - len(self.subgoal)), torch.float16),
            "subgoals": ((self.keyframes, len(self.subgoal)), torch.float16),
            "task": ((), torch.int64),
            "actions": ((steps, self.action_dim), torch.float32),
            "taught": ((steps, self.action_dim * self.has_teacher), torch.float16),
            "duration": ((steps,), torch.float32),
            "success": ((steps,), torch.float32),
            "corrected": ((steps,), torch.bool),
            "predicted": ((steps,), torch.float32),
            "length": ((), torch.int64),
            "terminated": ((), torch.bool),
            "solved": ((), torch.bool),
            "passed": ((frames,), torch.int16),
            "distance": ((frames,), torch.float32),
            "progress": ((frames,), torch.float32),
            "rewards": ((steps,), torch.float32),
            "return": ((), torch.float32),  # discounted, from the start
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

    def __len__(self) -> int:
        return min(self.added, self.layout.episodes)

    def add(self, episode: Mapping[str, Array]) -> Array:
        """Stores an unpadded episode over the oldest. Label the slots returned before sampling."""
        slot = self.added % self.layout.episodes
        columns, inputs = self.layout.subgoal, episode["inputs"]
        subgoals = np.zeros((self.layout.keyframes, len(columns)), np.float16)
        subgoals[self._active(episode["passed"])] = inputs[:, columns]
        episode = {**episode, "inputs": np.delete(inputs, columns, axis=1), "subgoals": subgoals}
        for name, values in episode.items():
            field = self._data[name]
            padded = pad(values, field.shape[1]) if values.ndim else values
            field[slot] = torch.from_numpy(padded).to(field)
        self.added += 1
        return np.array([slot])

    def read(self, name: str, slots: slice | Array = slice(None)) -> Array:
        return self._data[name][: len(self)][slots].cpu().numpy()

    def outcomes(self, slots: slice | Array = slice(None)) -> Outcomes:
        names = "length", "duration", "success", "predicted", "terminated"
        return Outcomes(*(self.read(name, slots) for name in names))

    def pick(self, name: str, slots: Array, times: Array) -> Array:
        return self._data[name][slots, times].cpu().numpy()

    def label(self, slots: Array, fields: Mapping[str, Array]) -> None:
        """Sets fields that refits change."""
        for name, values in fields.items():
            field = self._data[name]
            field[: len(self)][slots] = torch.from_numpy(values).to(field)

    def best(self) -> Array:
        """Each task's better recent successes, and while those are few, its highest returns."""
        oldest_first = (np.arange(len(self)) + self.added) % len(self)
        tasks, solved, returns = (self.read(name) for name in ("task", "solved", "return"))
        chosen = []
        for task in np.unique(tasks):
            slots = oldest_first[tasks[oldest_first] == task]
            successes = slots[solved[slots]][-RECENT_SUCCESSES:]
            slots = successes if len(successes) >= FEWEST_BEST else slots
            ranked = slots[np.lexsort((returns[slots], solved[slots]))]
            chosen.append(ranked[-max(len(successes) // 2, FEWEST_BEST) :])
        return np.concatenate(chosen)

    def batches(
        self, count: int, config: SacConfig, pulls: Array, rng: np.random.Generator
    ) -> Iterator[Batch]:
        """A share of each is from corrections and the best episodes. `pulls` is by task."""
        size, cloned = config.batch_size, round(config.best_share * config.batch_size)
        weights = (np.arange(size) < cloned) * config.clone_weight * size / max(cloned, 1)
        tasks, corrected = self.read("task"), self.read("corrected")
        stored = np.arange(self.layout.horizon) < self.read("length")[:, None]
        # What a policy did before a person took over is what it must unlearn.
        best = np.isin(np.arange(len(self)), self.best()) & ~corrected.any(1)
        shares = np.flatnonzero(corrected | stored & best[:, None]), np.flatnonzero(stored)
        # To clone a failure, even the best, would hold the actor back from what the critics find.
        worth_cloning = self.read("solved") | corrected.any(1)
        # A teacher knows how to get there, but not how to stay, so it pulls only until a success.
        unsolved_steps = (self.read("success").cumsum(1) == 0).sum(1)
        for left in range(count, 0, -BATCHES_AT_ONCE):
            rows = min(left, BATCHES_AT_ONCE)
            pairs = zip(shares, (cloned, size - cloned), strict=True)
            drawn = [rng.choice(steps, (rows, count)) for steps, count in pairs]
            slots, times = np.divmod(np.hstack(drawn).ravel(), self.layout.horizon)
            picks = torch.from_numpy(np.stack([slots, times]))
            pull = pulls[tasks[slots]].T * (times <= unsolved_steps[slots])
            imitation = *pull, np.tile(weights, rows) * worth_cloning[slots]
            fields = (
                *self.transitions(picks.to(self._device), config),
                *(torch.from_numpy(x).to(self._device, torch.float32) for x in imitation),
            )
            yield from map(Batch._make, zip(*(each.split(size) for each in fields), strict=True))

    def transitions(self, picks: Tensor, config: SacConfig) -> tuple[Tensor, ...]:
        """A batch's first fields, for the slots and times in `picks`.

        It discounts by the time really taken, and bootstraps at a time-out.
        """
        slots, times = picks

        def rows(name: str, positions: Tensor) -> Tensor:
            field = data[name]  # index_select is much faster than indexing on a CPU
            return field.flatten(0, 1).index_select(0, slots * field.shape[1] + positions).float()

        def inputs(times: Tensor) -> Tensor:
            rest, at = rows("inputs", times), self.layout.subgoal.start
            if not self.layout.subgoal:
                return rest
            subgoal = rows("subgoals", self._active(data["passed"][slots, times].long()))
            return torch.cat([rest[:, :at], subgoal, rest[:, at:]], dim=1)

        data, n_step, discount = self._data, config.n_step, config.discount
        length = data["length"][slots]
        window = times[:, None] + torch.arange(n_step, device=self._device)
        inside = window < length[:, None]
        steps = slots[:, None], window.clamp(max=self.layout.horizon - 1)
        durations = data["duration"][steps] * inside
        elapsed = durations.cumsum(1)
        returns = (data["rewards"][steps] * inside * discount ** (elapsed - durations)).sum(1)
        later = torch.minimum(times + n_step, length)
        ended = data["terminated"][slots] & (later == length)
        return (
            inputs(times),
            rows("actions", times),
            returns,
            discount ** elapsed[:, -1] * ~ended,
            inputs(later),
            rows("taught", times),
        )

    def _active(self, passed: Any) -> Any:
        return (passed + 1).clip(max=self.layout.keyframes - 1)

    def state(self) -> dict[str, Any]:
        return {"added": self.added, "data": {name: self.read(name) for name in self._data}}

    def load_state(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        for name, stored in state["data"].items():
            self._data[name][: len(self)].copy_(torch.as_tensor(stored))
