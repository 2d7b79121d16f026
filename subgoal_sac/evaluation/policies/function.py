"""A user's function as a policy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from subgoal_sac.core import user_code
from subgoal_sac.core.arrays import Array
from subgoal_sac.evaluation.policies.interface import ChunkPolicy, Query, as_chunks


class FunctionPolicy(ChunkPolicy):
    def __init__(self, name: str, function: Callable[[dict[str, Any]], Any]) -> None:
        self.name, self._function = name, function

    def sample(self, queries: Sequence[Query], count: int, guidance: float) -> Array:
        rows = [query for query in queries for _ in range(count)]
        batch = {
            "images": {name: np.stack([q.images[name] for q in rows]) for name in rows[0].images},
            "state": np.stack([query.state for query in rows]),
            "instruction": [query.text for query in rows],
            "episode_id": [query.episode_id for query in rows],
            "seed": [(query.seed + row) % 2**32 for query in queries for row in range(count)],
        }
        with user_code.blamed(self.name):
            answer = self._function(batch)
        chunks = as_chunks(self.name, answer, (len(rows),))
        return chunks.reshape(len(queries), count, *chunks.shape[1:])
