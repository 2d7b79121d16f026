"""The frozen encoder, and the projection that makes features of its coarse map."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.plans import Maps
from subgoal_sac.core.states import to_state
from subgoal_sac.perception.encoders.backbones import Backbone, load_backbone
from subgoal_sac.perception.encoders.frozen import FrozenEncoder, cheapest_precision
from subgoal_sac.perception.encoders.projection import Projection
from subgoal_sac.perception.encoders.selection import choose_encoder

T = TypeVar("T")


@dataclass(frozen=True)
class FeatureEncoder:
    frozen: FrozenEncoder
    projection: Projection

    def features(self, frames: Iterable[Array]) -> Array:
        return self.frozen(frames, then=self.projection)

    def each(self, frames: Iterable[Array], use: Callable[[int, Maps], T]) -> list[T]:
        return self.frozen.each(frames, use)

    def project(self, maps: Maps) -> Array:
        return self.projection(maps.coarse.reshape(1, -1))[0]

    def state(self) -> dict[str, Any]:
        return {
            "encoder": self.frozen.backbone.name,
            "fingerprint": self.frozen.backbone.fingerprint,
            "stage": self.frozen.backbone.stage,
            "precision": self.frozen.precision,
            "samples": self.frozen.samples,
            "project": to_state(self.projection),
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], config: Config, hardware: Hardware
    ) -> "FeatureEncoder":
        backbone = load_backbone(state["encoder"], config.encoder.features, config.frame_shape)
        if backbone.fingerprint != state["fingerprint"]:
            raise UserError(f"{backbone.name} no longer has the weights that were learned on.")
        encoder = stored_encoder(backbone, state, np.asarray(state["samples"]), config, hardware)
        return cls(encoder, Projection.from_state(state["project"]))


def stored_encoder(
    backbone: Backbone, state: dict[str, Any], samples: Array, config: Config, hardware: Hardware
) -> FrozenEncoder:
    """At the stage and precision that a `FeatureEncoder.state` has."""
    backbone.stage, precision = state["stage"], state["precision"]
    if precision in ("float32", cheapest_precision(hardware.device)):
        return FrozenEncoder(backbone, precision, samples, hardware.device, hardware.cores)
    # It has moved to another kind of device.
    return choose_encoder(backbone, config.encoder.precision, samples, None, hardware)
