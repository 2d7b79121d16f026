"""From frames and proprioception to a learner's inputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Array
from subgoal_sac.encoders.backbones import load_backbone
from subgoal_sac.encoders.frozen import FrozenEncoder, cheapest_precision
from subgoal_sac.encoders.projection import Projection
from subgoal_sac.utils.hardware import Hardware


@dataclass(frozen=True)
class ObservationEncoder:
    encoder: FrozenEncoder
    project: Projection
    scale_proprio: Projection

    def features(self, frames: Iterable[Array]) -> Array:
        return self.encoder(frames, then=self.project)

    def state(self) -> dict[str, Any]:
        return {
            "encoder": self.encoder.backbone.name,
            "fingerprint": self.encoder.backbone.fingerprint,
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
        precision, device = state["precision"], hardware.device
        if precision != "float32" and precision != cheapest_precision(device):
            precision = config.encoder.precision  # it has moved to another kind of device
        samples = np.asarray(state["samples"])
        encoder = FrozenEncoder(backbone, precision, samples, device, hardware.cores)
        return cls(encoder, *(Projection.from_state(state[k]) for k in ("project", "scale_hand")))
