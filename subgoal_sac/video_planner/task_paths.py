"""A task's paths: the demos', the ways that they take, and a model of each way."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from subgoal_sac.core.records import Array
from subgoal_sac.video_planner.path_model import PathModel

TOLD_BY_START = 0.85  # of the demos take the same way as the one whose start is nearest


@dataclass(frozen=True)
class TaskPaths:
    demos: Array  # [demos, time, proprio]
    times: Array  # [keyframes]
    novelty: Array  # [time] how unlike its own frames the demos' are, from 0 to 1
    ways: Array  # [demos]
    models: list[PathModel]  # by way

    def draw_way(self, frame: Array, rng: np.random.Generator) -> int:
        """The way that the start calls for; or if starts do not tell, a random demo's."""
        if len(self.models) == 1:
            return 0
        starts, ways, told = self.starts
        if not told:
            return int(rng.choice(ways))
        return int(ways[cdist(self.models[0].describe(frame[None]), starts).argmin()])

    def nearest_demo(self, frame: Array, way: int) -> int:
        return int(np.flatnonzero(self.ways == way)[self.models[way].nearest_demo(frame)])

    @cached_property
    def starts(self) -> tuple[Array, Array, bool]:
        """The demos' starts in the first model's terms, their ways, and whether those follow."""
        first = self.models[0]
        described = [(m.demos / m.units + m.centre - first.centre) for m in self.models]
        starts, ways = np.concatenate(described) * first.units, np.sort(self.ways)
        neighbours = cdist(starts, starts).argsort(axis=1)[:, 1]
        return starts, ways, np.mean(ways[neighbours] == ways) >= TOLD_BY_START

    def state(self) -> dict[str, Any]:
        arrays = {name: vars(self)[name] for name in ("demos", "times", "novelty", "ways")}
        return arrays | {"models": [model.state() for model in self.models]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "TaskPaths":
        parts: dict[str, Any] = state | {"models": list(map(PathModel.from_state, state["models"]))}
        return cls(**parts)
