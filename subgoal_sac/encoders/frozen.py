"""A frozen backbone at the cheapest precision that keeps its features."""

import functools
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import torch

from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.records import Array
from subgoal_sac.encoders.backbones import Backbone
from subgoal_sac.utils import timing

log = logging.getLogger(__name__)

Transform = Callable[[Array], Array]

MIN_COSINE = 0.99
CALIBRATION_FRAMES = 16
BATCH_SIZES = {"cpu": 4, "cuda": 64}


def cheapest_precision(device: torch.device) -> str:
    return "bfloat16" if device.type == "cuda" else "int8"


class FrozenEncoder:
    def __init__(
        self, backbone: Backbone, precision: str, samples: Array, device: torch.device, cores: int
    ) -> None:
        """`samples` are typical frames: some calibrate a cheap precision, others check it."""
        self.backbone = backbone.to(device)
        self.precision = "float32"
        self.cosine = 1.0
        self._device = device
        self._threads = ThreadPoolExecutor(cores, "encoder")
        self._run: Transform = self._run_torch
        if len(samples) > 2 * CALIBRATION_FRAMES:
            samples = np.random.default_rng(0).permutation(samples)[: 2 * CALIBRATION_FRAMES].copy()
        self.samples = samples  # these rebuild it exactly
        calibration, held_out = samples[::2], samples[1::2]
        exact = self(held_out)
        self.dim = exact.shape[1]
        if precision == "float32":
            return
        try:
            self._lower(
                cheapest_precision(device) if precision == "auto" else precision, calibration
            )
            self.cosine = _least_cosine(exact, self(held_out))
            if not self.cosine >= MIN_COSINE:
                raise ValueError(f"its features' cosine to float32 is only {self.cosine:.3f}")
        except Exception as error:  # not every timm model can be exported and quantised
            problem = f"{backbone.name} cannot run in {self.precision}: {first_line(error)}."
            if precision != "auto":
                raise UserError(f"{problem} Set encoder.precision=float32.") from None
            log.info("%s Using float32.", problem)
            self.precision, self.cosine, self._run = "float32", 1.0, self._run_torch

    def __call__(self, frames: Iterable[Array], then: Transform = np.asarray) -> Array:
        """Frames to `[frames, dim]`. A batch starts as soon as its frames have arrived."""

        def encode(batch: Array) -> Array:
            with timing.stage("encode"):
                return then(self._run(batch))

        # int8 gains nothing from batches, so it overlaps with the drawing of the next frame.
        size = 1 if self.precision == "int8" else BATCH_SIZES[self._device.type]
        waiting = iter(frames)
        batches = map(np.stack, iter(lambda: list(islice(waiting, size)), []))
        return np.concatenate(list(self._threads.map(encode, batches)))

    def _lower(self, precision: str, calibration: Array) -> None:
        self.precision = precision
        if precision == "bfloat16":
            self._run = functools.partial(self._run_torch, bfloat16=True)
        elif self._device.type == "cpu":
            from subgoal_sac.encoders.int8 import quantise

            self._run = quantise(self.backbone, calibration)
        else:
            raise ValueError("int8 needs --device=cpu")

    def _run_torch(self, batch: Array, bfloat16: bool = False) -> Array:
        with torch.inference_mode(), torch.autocast(self._device.type, torch.bfloat16, bfloat16):
            return self.backbone(torch.from_numpy(batch).to(self._device)).float().cpu().numpy()


def _least_cosine(first: Array, second: Array) -> float:
    return float(torch.cosine_similarity(torch.from_numpy(first), torch.from_numpy(second)).min())
