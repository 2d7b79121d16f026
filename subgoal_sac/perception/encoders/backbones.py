"""Pretrained networks by name, from uint8 frames to feature maps."""

import logging
import os
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from subgoal_sac.core import storage, user_code
from subgoal_sac.core.errors import UserError, first_line, suggest
from subgoal_sac.perception.encoders import r3m
from subgoal_sac.perception.encoders.first_layer import FirstLayer
from subgoal_sac.perception.encoders.hub import HubTransformer

log = logging.getLogger(__name__)

FALLBACK = "timm/resnet18.a1_in1k"
AUTO_VARIABLE = "SUBGOAL_SAC_AUTO_ENCODER"  # With it, a sweep tells its runs what `auto` is.
DEPTHS = (0.25, 0.5, 0.75)  # at which a network may be cut


class Backbone(nn.Module):
    scale: Tensor
    shift: Tensor

    def __init__(self, name: str, network: Any, features: str, shape: tuple[int, int]) -> None:
        super().__init__()
        # A user's own network has no timm settings: it takes [0, 1], and its output is used whole.
        settings = getattr(network, "pretrained_cfg", {"mean": [0.0] * 3, "std": [1.0] * 3})
        if features == "map" and not hasattr(network, "forward_intermediates"):
            raise UserError(f"{name} offers no feature map. Set encoder.features=pooled.")
        self.name = name
        weights = (weight.detach().numpy().tobytes() for weight in network.parameters())
        self.fingerprint = storage.fingerprint(None, *weights)
        self.network = network.to(memory_format=torch.channels_last)
        self.features = features
        self.stages = [0]  # counted from the end; a pooled output has no choice
        if features == "map":
            count = len(network.feature_info)
            self.stages = [int(depth * count) - count for depth in DEPTHS]
        # A ResNet's second stage still shows small things, and the last two need not be run.
        self.stage = self.stages[len(self.stages) // 2]
        mean, std = (torch.tensor(settings[key]) for key in ("mean", "std"))
        self.register_buffer("scale", 1 / (255 * std))
        self.register_buffer("shift", -mean / std)
        self.eval().requires_grad_(False)
        self.first_layer = FirstLayer(self.network, shape, lambda x: self._run(x, self.stages[:1]))

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """uint8 `[batch, height, width, 3]` to the chosen stage's map, and the fine map.

        Both have their channels last. A pooled output is a map of one cell.
        """
        images = self._normalised(frames)
        (coarse,) = self._run(images, [self.stage])
        return coarse, self.first_layer(images).permute(0, 2, 3, 1)

    def check_has_map(self) -> None:
        if not self.first_layer.exists:
            raise UserError(
                f"The encoder {self.name} has no layer that keeps where things are in the picture, "
                "so neither objects nor the robot's pose can be read off it. Choose another "
                "encoder.name, or set base_policy=none."
            )

    def at_stages(self, frames: Tensor, stages: list[int]) -> list[Tensor]:
        return [each.flatten(1) for each in self._run(self._normalised(frames), stages)]

    def _normalised(self, frames: Tensor) -> Tensor:
        width = int(frames.shape[2])  # whole rows at a time, since broadcasting over 3 is slow
        rows = frames.flatten(2).float() * self.scale.repeat(width) + self.shift.repeat(width)
        return rows.view(frames.shape).permute(0, 3, 1, 2)  # stays channels-last

    def _run(self, images: Tensor, stages: list[int]) -> list[Tensor]:
        if self.features == "pooled":
            return [self.network(images).flatten(1)[:, None, None]]
        maps = self.network.forward_intermediates(
            images, indices=stages, stop_early=True, intermediates_only=True
        )
        return [each.permute(0, 2, 3, 1) for each in maps]


def available_default() -> str:
    try:
        r3m.locate("r3m-18")
    except r3m.WeightsUnavailable as error:
        log.warning("Using ImageNet ResNet-18 (%s) in place of R3M. %s", FALLBACK, error)
        return FALLBACK
    return "r3m-18"


def load_backbone(name: str, features: str, shape: tuple[int, int]) -> Backbone:
    """Only `auto` ever falls back, and no name gives random weights."""
    if name == "auto":
        name = os.environ.get(AUTO_VARIABLE) or available_default()
    if name in r3m.NAMES:
        return Backbone(name, r3m.load(r3m.locate(name)), features, shape)
    if user_code.names_function(name):
        with user_code.blamed(name):
            return Backbone(name, user_code.load_function(name)(), "pooled", shape)
    if Path(name).is_file():
        return Backbone(str(Path(name).resolve()), r3m.load(Path(name)), features, shape)
    if name.count("/") == 1 and not name.startswith("timm/"):
        return Backbone(name, HubTransformer(name), features, shape)
    return Backbone(name, _load_timm(name, shape), features, shape)


def _load_timm(name: str, shape: tuple[int, int]) -> nn.Module:
    model_name = name.removeprefix("timm/")
    if not timm.is_model(model_name):
        hint = suggest(model_name, [*r3m.NAMES, *timm.list_models(pretrained=True)])
        raise UserError(f"encoder.name '{name}' is not R3M, a timm model or a file.{hint}")
    try:
        settings = timm.get_pretrained_cfg(model_name, allow_unregistered=False)
        size: dict[str, Any] = {}
        if settings and settings.fixed_input_size:
            size["img_size"] = shape
        return timm.create_model(model_name, pretrained=True, num_classes=0, **size)
    except Exception as error:  # timm passes on the hub's and the network's errors
        raise UserError(f"Cannot load the weights of {name}: {first_line(error)}") from None
