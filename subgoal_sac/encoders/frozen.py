"""A frozen backbone at a given precision."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import torch

from subgoal_sac.core.records import Array
from subgoal_sac.encoders.backbones import Backbone
from subgoal_sac.utils import timing

Transform = Callable[[Array], Array]

CALIBRATION_FRAMES = 16
BATCH_SIZES = {"cpu": 4, "cuda": 64}


def cheapest_precision(device: torch.device) -> str:
    return "bfloat16" if device.type == "cuda" else "int8"


class FrozenEncoder:
    def __init__(
        self, backbone: Backbone, precision: str, samples: Array, device: torch.device, cores: int
    ) -> None:
        """`samples` are typical frames. Every other one calibrates int8."""
        self.backbone, self.precision, self._device = backbone.to(device), precision, device
        self._threads = ThreadPoolExecutor(cores, "encoder") if cores > 1 else None
        if len(samples) > 2 * CALIBRATION_FRAMES:
            samples = np.random.default_rng(0).permutation(samples)[: 2 * CALIBRATION_FRAMES].copy()
        self.samples = samples  # these rebuild it exactly
        self._run: Transform = self._run_torch
        if precision == "int8":
            if device.type != "cpu":
                raise ValueError("int8 needs --device=cpu")
            from subgoal_sac.encoders.int8 import quantise

            self._run = quantise(self.backbone, samples[::2])
        self.dim = self(samples[:1]).shape[1]

    def __call__(self, frames: Iterable[Array], then: Transform = np.asarray) -> Array:
        """Frames to `[frames, dim]`. With a spare core, a batch starts as soon as it arrives."""

        def encode(batch: Array) -> Array:
            with timing.stage("encode"):
                return then(self._run(batch))

        # int8 gains nothing from batches, so it overlaps with the drawing of the next frame.
        size = 1 if self.precision == "int8" else BATCH_SIZES[self._device.type]
        waiting = iter(frames)
        batches = map(np.stack, iter(lambda: list(islice(waiting, size)), []))
        if self._threads:
            return np.concatenate(list(self._threads.map(encode, batches)))
        # On one core, stages that overlap only push each other out of its cache.
        with timing.stage("encode"):
            return then(np.concatenate([self._run(batch) for batch in list(batches)]))

    def _run_torch(self, batch: Array) -> Array:
        halved = torch.autocast(self._device.type, torch.bfloat16, self.precision == "bfloat16")
        with torch.inference_mode(), halved:
            return self.backbone(torch.from_numpy(batch).to(self._device)).float().cpu().numpy()
