"""Chooses where to cut a backbone, and how coarsely to run it, by what its features still show."""

import logging
from typing import NamedTuple

import numpy as np
import torch

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.regression import kernel_inverse, leave_one_out
from subgoal_sac.perception.encoders.backbones import Backbone
from subgoal_sac.perception.encoders.frozen import BATCH_SIZES, FrozenEncoder, cheapest_precision

log = logging.getLogger(__name__)

PROBE_FRAMES = 120
RIDGE = 0.03
CLEARLY_BETTER = 0.8  # of the middle stage's error
MAX_DIM = 120_000  # the projection's memory and time grow with it
TOLERATED = 1.1  # times float32's error
MIN_COSINE = 0.99  # where there are no poses to go by


class Probe(NamedTuple):
    """The robot's own frames and readings, in the order in which it saw them."""

    frames: Array
    poses: Array


def choose_encoder(
    backbone: Backbone, precision: str, samples: Array, probe: Probe | None, hardware: Hardware
) -> FrozenEncoder:
    if probe:
        probe = Probe(*(keyframes(part, min(PROBE_FRAMES, len(part))) for part in probe))
        with hardware.all_cores():
            error = _choose_stage(backbone.to(hardware.device), probe, hardware.device)
    exact = FrozenEncoder(backbone, "float32", samples, hardware.device, hardware.cores)
    chosen, wanted = (
        exact,
        cheapest_precision(hardware.device) if precision == "auto" else precision,
    )
    try:
        if wanted != "float32":
            chosen = FrozenEncoder(backbone, wanted, samples, hardware.device, hardware.cores)
            if probe:
                coarse = pose_error(chosen(probe.frames), probe.poses)
                if not coarse <= TOLERATED * error:
                    raise ValueError(f"its pose error is {coarse:.3f}, against {error:.3f}")
                error = coarse
            else:
                _check_cosine(exact, chosen)
    except Exception as fault:  # not every model can be exported and quantised
        problem = f"{backbone.name} cannot run in {wanted}: {first_line(fault)}."
        if precision != "auto":
            raise UserError(f"{problem} Set encoder.precision=float32.") from None
        log.info("%s Using float32.", problem)
        chosen = exact
    found = f", stage {backbone.stage}, held-out pose error {error:.3f}" if probe else ""
    log.info("Encoder: %s in %s%s", backbone.name, chosen.precision, found)
    return chosen


def pose_error(features: Array, poses: Array) -> float:
    """Of ridge regression on each frame held out in turn, as a share of the readings' spread."""
    centred, targets = features - features.mean(0), poses - poses.mean(0, float)
    targets /= poses.std(0, float).clip(1e-2)
    kernel = (centred @ centred.T).astype(float)
    inverse = kernel_inverse(kernel / (kernel.diagonal().mean() + 1e-12) + 1, RIDGE)
    return float(np.abs(leave_one_out(inverse) @ targets).mean())


@torch.inference_mode()
def _choose_stage(backbone: Backbone, probe: Probe, device: torch.device) -> float:
    """Sets the backbone's stage, and returns that one's error."""
    batches = torch.from_numpy(probe.frames).to(device).split(4 * BATCH_SIZES[device.type])
    maps = zip(*(backbone.at_stages(batch, backbone.stages) for batch in batches), strict=True)
    features = dict(zip(backbone.stages, (torch.cat(m).cpu().numpy() for m in maps), strict=True))
    least = min(each.shape[1] for each in features.values())
    errors = {
        stage: pose_error(each, probe.poses)
        for stage, each in features.items()
        if each.shape[1] <= max(MAX_DIM, least)
    }
    usual = backbone.stage
    backbone.stage = min(errors, key=lambda s: errors[s] * (CLEARLY_BETTER if s == usual else 1))
    return errors[backbone.stage]


def _check_cosine(exact: FrozenEncoder, coarse: FrozenEncoder) -> None:
    first, second = (torch.from_numpy(each(exact.samples[1::2])) for each in (exact, coarse))
    cosine = float(torch.cosine_similarity(first, second).min())
    if not cosine >= MIN_COSINE:
        raise ValueError(f"its features' cosine to float32 is only {cosine:.3f}")
