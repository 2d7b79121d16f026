"""A policy's networks, each as an ONNX file."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from subgoal_sac.models.learned import Models
from subgoal_sac.perception.encoders.int8 import as_onnx
from subgoal_sac.video_planner.learned import LearnedPlanner

Network = tuple[str, nn.Module, Callable[..., Tensor], tuple[Tensor, ...]]  # with example inputs


class _Graph(nn.Module):
    def __init__(self, weights: nn.Module, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.weights, self._function = weights, function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self._function(*inputs)


def write_networks(models: Models, planners: Sequence[LearnedPlanner], folder: Path) -> list[str]:
    """Returns their names."""
    frozen, names = models.encoder.frozen, ["encoder"]
    model = frozen.quantised or as_onnx(frozen.backbone, frozen.samples)
    (folder / "encoder.onnx").write_bytes(model)
    for name, weights, function, inputs in _networks(models, planners):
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


def _networks(models: Models, planners: Sequence[LearnedPlanner]) -> Iterator[Network]:
    config, features = models.config, torch.zeros(1, models.sizes.features)
    if config.actor_acts:
        given = torch.zeros(1, models.sizes.inputs), torch.zeros(1, models.sizes.action)
        yield "actor", models.actor, lambda seen, noise: models.actor(seen, noise)[0], given
    for task, reward in enumerate([] if config.has_waypoints else models.rewards):
        yield f"progress{task}", reward.embedding, reward.embedding, (features,)
    for task, (knowledge, denoiser, frame_model) in enumerate(planners):
        sizes = len(denoiser.centre), len(knowledge.space.basis), 1
        yield f"denoiser{task}", denoiser, denoiser, tuple(torch.zeros(1, n) for n in sizes)
        view = knowledge.references.take(slice(1))
        frames, *states = *knowledge.references.sources(view, *view[1:]), *view[1:]
        example = torch.from_numpy(frames), *(torch.tensor(each).float() for each in states)
        yield f"frames{task}", frame_model, frame_model, example
