"""A policy's networks, each as an ONNX file."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from subgoal_sac.models import Models
from subgoal_sac.perception.encoders.int8 import as_onnx
from subgoal_sac.video_planner.pixels.pixel_planner import VideoPlanner
from subgoal_sac.video_planner.pixels.scene import PIXEL_SCALE, motion

Network = tuple[str, nn.Module, Callable[..., Tensor], tuple[Tensor, ...]]  # with example inputs


class _Graph(nn.Module):
    def __init__(self, weights: nn.Module, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.weights, self._function = weights, function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self._function(*inputs)


def write_networks(models: Models, planner: VideoPlanner | None, folder: Path) -> list[str]:
    """Returns their names."""
    frozen, names = models.encoder.frozen, ["encoder"]
    model = frozen.quantised or as_onnx(frozen.backbone, frozen.samples)
    (folder / "encoder.onnx").write_bytes(model)
    for name, weights, function, inputs in _networks(models, planner):
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                _Graph(weights, function).eval(),
                inputs,
                folder / f"{name}.onnx",
                input_names=[f"in{index}" for index in range(len(inputs))],
                dynamo=False,
            )
        names.append(name)
    return names


def _networks(models: Models, planner: VideoPlanner | None) -> Iterator[Network]:
    config, features = models.config, torch.zeros(1, models.sizes.features)
    if config.use_sac:
        given = torch.zeros(1, models.sizes.inputs), torch.zeros(1, models.sizes.action)
        yield "actor", models.actor, lambda seen, noise: models.actor(seen, noise)[0], given
    for task, reward in enumerate([] if config.has_waypoints else models.rewards):
        yield f"progress{task}", reward.embedding, reward.embedding, (features,)
    if models.clone and not config.use_sac:
        yield "clone", models.clone, models.clone, (features, features.clone())
    if planner:
        yield _planner(planner, config.planner.sampling_steps)


def _planner(planner: VideoPlanner, steps: int) -> Network:
    """From a small first frame to each keyframe's difference from the regression's guess."""

    def deviate(small: Tensor, noise: Tensor, code: Tensor) -> Tensor:
        pixels = small.permute(2, 0, 1)[None] / PIXEL_SCALE - 1
        noisy = noise.flatten(0, 1)[None]
        deviation = planner.sample(pixels, noisy, code if planner.text else None, steps)
        return motion(deviation, torch.zeros(()))

    small = torch.zeros(*planner.scene.first.shape[2:], 3)
    code = torch.zeros(1, planner.text.projection.shape[1] if planner.text else 1)
    return (
        "planner",
        planner.unet,
        deviate,
        (small, torch.zeros(planner.keyframes - 1, 3, *small.shape[:2]), code),
    )
