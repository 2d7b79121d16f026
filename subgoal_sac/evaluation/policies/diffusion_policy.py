"""A diffusion policy that was cloned from demos, and its file."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from subgoal_sac.config import Config
from subgoal_sac.config.migration import as_really_used
from subgoal_sac.core import storage, tensor_files
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.evaluation.policies.chunk_diffusion import ChunkDiffusion
from subgoal_sac.evaluation.policies.interface import ChunkPolicy, Query
from subgoal_sac.evaluation.policies.run import joined_frames, scene_of
from subgoal_sac.perception.encoders.features import FeatureEncoder
from subgoal_sac.perception.encoders.projection import Projection
from subgoal_sac.runs.devices import find_hardware

FORMAT_VERSION = 1
KIND = "diffusion policy"
EXECUTE = 8


def write(path: Path, state: dict[str, Any]) -> None:
    tensor_files.save({"format_version": FORMAT_VERSION, "kind": KIND, **state}, path)


class ClonedPolicy(ChunkPolicy):
    denoises = True

    def __init__(self, path: Path, device: str) -> None:
        state = tensor_files.load(path)
        if state.get("kind") != KIND:
            raise UserError(f"{path} is not from `subgoal-sac clone`. For a run, give its folder.")
        storage.check_format(path, state["format_version"], FORMAT_VERSION)
        self.learned_with = config = Config(
            **as_really_used(state["config"], state["env_name"] or "")
        )
        self._encoder = state["senses"] and FeatureEncoder.from_state(
            state["senses"], config, find_hardware(device, config)
        )
        self._scale = Projection.from_state(state["scale"])
        low, high = np.asarray(state["bounds"])
        self._range = EnvSpec(low, high)
        self._history, self._dim, horizon, *_ = state["shape"]
        self.name = f"the diffusion policy {storage.fingerprint('', path.read_bytes())}"
        self.env_name, self.config = state["env_name"], scene_of(config.model_dump())
        self.looks = bool(self._encoder)
        self.options = {
            "history": self._history,
            "execute": min(EXECUTE, horizon),
            "state": "hand" if self.looks else "low_dim",
        }
        weak = copy.copy(self)
        for policy, weights in ((self, state["weights"]), (weak, state["early_weights"])):
            policy._network = ChunkDiffusion(*state["shape"])
            policy._network.load_state_dict(weights)
        self.weak = weak

    _network: ChunkDiffusion

    def sample(self, queries: Sequence[Query], count: int, guidance: float) -> Array:
        chunks = []
        for query in queries:  # one by one, since the rounding of a product depends on its batch
            seen = torch.from_numpy(self._inputs(query)).float()
            rows = (len(seen) + torch.arange(-self._history - 1, 0)).clamp(min=0)
            shape = count, *self._network.shape
            noise = np.random.default_rng(query.seed).standard_normal(shape, np.float32)
            windows = seen[None, rows[1:]], seen[None, rows[:-1]]
            chunks.append(self._network.sample(torch.from_numpy(noise), *windows, guidance).numpy())
        return self._range.from_unit(np.stack(chunks))

    def normalise(self, actions: Array) -> Array:
        return self._range.to_unit(actions)

    def _inputs(self, query: Query) -> Array:
        if self._encoder:
            return self._encoder.features(joined_frames(query, self.learned_with.render))
        if query.state.shape[1] != self._dim:
            raise UserError(
                f"This policy takes the {self._dim} values of state 'low_dim', and got "
                f"{query.state.shape[1]}."
            )
        return self._scale(query.state)
