"""A frozen backbone at a given precision."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count, islice
from typing import TypeVar

import numpy as np
import torch

from subgoal_sac.core import timing
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Maps
from subgoal_sac.perception.encoders.backbones import Backbone

Transform = Callable[[Array], Array]
T = TypeVar("T")

CALIBRATION_FRAMES = 16
MAPS_AT_ONCE = 64
BATCH_SIZES = {"cpu": 4, "cuda": 64}


def cheapest_precision(device: torch.device) -> str:
    return "bfloat16" if device.type == "cuda" else "int8"


class FrozenEncoder:
    def __init__(
        self, backbone: Backbone, precision: str, samples: Array, device: torch.device, cores: int
    ) -> None:
        """`samples` are typical frames. Every other one calibrates int8."""
        self.backbone, self.precision, self.device = backbone.to(device), precision, device
        self._threads = ThreadPoolExecutor(cores, "encoder") if cores > 1 else None
        if len(samples) > 2 * CALIBRATION_FRAMES:
            samples = np.random.default_rng(0).permutation(samples)[: 2 * CALIBRATION_FRAMES].copy()
        self.samples = samples  # these rebuild it exactly
        self._run: Callable[[Array], list[Array]] = self._run_torch
        self.quantised = b""  # the ONNX model that is run in int8
        if precision == "int8":
            if device.type != "cpu":
                raise ValueError("int8 needs --device=cpu")
            from subgoal_sac.perception.encoders.int8 import quantise, runner

            self.quantised = quantise(self.backbone, samples[::2])
            self._run = runner(self.quantised)
        self.dim = self(samples[:1]).shape[1]

    def __call__(self, frames: Iterable[Array], then: Transform = np.asarray) -> Array:
        """Frames to `[frames, dim]`."""
        return np.stack(self.each(frames, lambda _, maps: then(maps.coarse.reshape(1, -1))[0]))

    def maps(self, frames: Array) -> Iterator[tuple[Array, Array]]:
        """Each frame's fine map and coarse map."""
        for first in range(0, len(frames), MAPS_AT_ONCE):
            yield from self.each(frames[first : first + MAPS_AT_ONCE], lambda _, maps: maps.spatial)

    def fine_maps(self, frames: Array) -> Iterator[Array]:
        return (fine for fine, _ in self.maps(frames))

    def each(self, frames: Iterable[Array], use: Callable[[int, Maps], T]) -> list[T]:
        """What `use` makes of each frame's index and maps.

        With a spare core, a batch starts as soon as it arrives.
        """
        # int8 gains nothing from batches, so it overlaps with the drawing of the next frame.
        size = 1 if self.precision == "int8" else BATCH_SIZES[self.device.type]

        def encode(number: int, batch: Array) -> list[T]:
            with timing.stage("encode"):
                rows = map(Maps, *self._run(batch))
                return [use(index, maps) for index, maps in enumerate(rows, number * size)]

        waiting = iter(frames)
        batches = map(np.stack, iter(lambda: list(islice(waiting, size)), []))
        if self._threads:
            return list(chain.from_iterable(self._threads.map(encode, count(), batches)))
        # On one core, stages that overlap only push each other out of its cache.
        return list(chain.from_iterable(map(encode, count(), list(batches))))

    def _run_torch(self, batch: Array) -> list[Array]:
        halved = torch.autocast(self.device.type, torch.bfloat16, self.precision == "bfloat16")
        with torch.inference_mode(), halved:
            maps = self.backbone(torch.from_numpy(batch).to(self.device))
            return [each.float().contiguous().cpu().numpy() for each in maps]
