"""From frames and proprioception to a learner's inputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Array
from subgoal_sac.encoders.backbones import Backbone, load_backbone
from subgoal_sac.encoders.frozen import FrozenEncoder, cheapest_precision
from subgoal_sac.encoders.projection import Projection
from subgoal_sac.encoders.selection import choose_encoder
from subgoal_sac.utils.hardware import Hardware


@dataclass(frozen=True)
class ObservationEncoder:
    encoder: FrozenEncoder
    project: Projection
    scale_proprio: Projection

    @property
    def proprio_dim(self) -> int:
        """After scaling, which may have joined readings or dropped some."""
        return 0 if self.scale_proprio.basis is None else len(self.scale_proprio.basis)

    def features(self, frames: Iterable[Array]) -> Array:
        return self.encoder(frames, then=self.project)

    def state(self) -> dict[str, Any]:
        return {
            "encoder": self.encoder.backbone.name,
            "fingerprint": self.encoder.backbone.fingerprint,
            "stage": self.encoder.backbone.stage,
            "precision": self.encoder.precision,
            "samples": self.encoder.samples,
            "project": self.project.state(),
            "scale_hand": self.scale_proprio.state(),
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], config: Config, hardware: Hardware
    ) -> "ObservationEncoder":
        backbone = load_backbone(state["encoder"], config.encoder.features, config.frame_shape)
        if backbone.fingerprint != state["fingerprint"]:
            raise UserError(f"{backbone.name} no longer has the weights that were learned on.")
        encoder = stored_encoder(backbone, state, np.asarray(state["samples"]), config, hardware)
        return cls(encoder, *(Projection.from_state(state[k]) for k in ("project", "scale_hand")))


def stored_encoder(
    backbone: Backbone, state: dict[str, Any], samples: Array, config: Config, hardware: Hardware
) -> FrozenEncoder:
    """At the stage and precision that an `ObservationEncoder.state` has."""
    backbone.stage, precision = state["stage"], state["precision"]
    if precision in ("float32", cheapest_precision(hardware.device)):
        return FrozenEncoder(backbone, precision, samples, hardware.device, hardware.cores)
    # It has moved to another kind of device.
    return choose_encoder(backbone, config.encoder.precision, samples, None, hardware)
