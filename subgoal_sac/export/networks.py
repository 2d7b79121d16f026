"""A policy's networks, each as an ONNX file."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from subgoal_sac.agents.networks import base_dim, observation
from subgoal_sac.agents.policy import Policy
from subgoal_sac.video_planner.planner import VideoPlanner
from subgoal_sac.video_planner.scene import PIXEL_SCALE, motion

Network = tuple[str, nn.Module, Callable[..., Tensor], tuple[Tensor, ...]]  # with example inputs


class _Graph(nn.Module):
    def __init__(self, weights: nn.Module, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.weights, self._function = weights, function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self._function(*inputs)


def write_networks(policy: Policy, planner: VideoPlanner | None, folder: Path) -> list[str]:
    """Returns their names."""
    names = []
    torch.onnx.register_custom_op_symbolic("aten::atanh", lambda g, x: g.op("Atanh", x), 9)
    for name, weights, function, inputs in _networks(policy, planner):
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                _Graph(weights, function).eval(),
                inputs,
                folder / f"{name}.onnx",
                input_names=[f"in{index}" for index in range(len(inputs))],
                dynamic_axes={"in0": [0]} if name.startswith("progress") else None,
                dynamo=False,
            )
        names.append(name)
    return names


def _networks(policy: Policy, planner: VideoPlanner | None) -> Iterator[Network]:
    config, project = policy.config, policy.obs_encoder.project
    backbone, features = policy.obs_encoder.encoder.backbone, torch.zeros(1, policy.feature_dim)
    subgoal_dim = config.encoder.subgoal_width(policy.feature_dim)

    def encode(frames: Tensor) -> Tensor:
        if project.basis is None:
            return backbone(frames)
        return (backbone(frames) - torch.tensor(project.mean)) @ torch.tensor(project.basis.T)

    def act(history: Tensor, goal: Tensor, proprio: Tensor, base: Tensor) -> Tensor:
        if not config.use_sac:
            return base[:, -policy.action_dim :]
        seen = observation(history, goal[:, :subgoal_dim], proprio, base)
        return policy.actor(seen, torch.zeros(1, policy.action_dim))[0]

    yield "encoder", backbone, encode, (torch.zeros(1, *config.frame_shape, 3, dtype=torch.uint8),)
    history = torch.zeros(1, config.frame_stack, policy.feature_dim)
    base = torch.zeros(1, base_dim(config, policy.proprio_dim, policy.action_dim))
    yield "actor", policy.actor, act, (history, features, torch.zeros(1, policy.proprio_dim), base)
    for task, reward in enumerate(policy.rewards):
        yield f"progress{task}", reward.embedding, reward.embedding, (features,)
    if cloned := policy.cloned:

        def clone(seen: Tensor, end: Tensor) -> Tensor:
            return cloned.network(torch.cat([seen, end[:, : policy.end_dim]], 1)).clamp(-1, 1)

        yield "clone", cloned, clone, (features, features.clone())
    if planner:
        yield _planner(planner, config.planner.sampling_steps)


def _planner(planner: VideoPlanner, steps: int) -> Network:
    """From a small first frame to each keyframe's difference from the regression's guess."""

    def deviate(small: Tensor, noise: Tensor, code: Tensor) -> Tensor:
        pixels = small.permute(2, 0, 1)[None] / PIXEL_SCALE - 1
        noisy = noise.permute(0, 3, 1, 2).flatten(0, 1)[None]
        deviation = planner.sample(pixels, noisy, code if planner.text else None, steps)
        return motion(deviation, torch.zeros(()))

    small = torch.zeros(*planner.scene.first.shape[2:], 3)
    code = torch.zeros(1, planner.text.projection.shape[1] if planner.text else 1)
    return (
        "planner",
        planner.unet,
        deviate,
        (small, torch.zeros(planner.keyframes - 1, *small.shape), code),
    )
