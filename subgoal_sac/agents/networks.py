"""The actor and the critics."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from subgoal_sac.config import Config, SacConfig
from subgoal_sac.core.arrays import Array

LOG_STD_RANGE = (-5.0, 2.0)  # as in XIRL's SAC
INPUT_LIMIT = 6.0  # on scaled inputs, so that a false detection is no shock
BINS = 51  # of a return, as in C51


class Sizes(NamedTuple):
    """The widths of SAC's input, of the first parts of `Agent.input_parts`, and of an action."""

    inputs: int
    features: int
    frame_stack: int
    pose: int
    subgoal: int
    action: int  # of a whole chunk

    @classmethod
    def of(cls, config: Config, features: int, pose: int, actions: int, inputs: int = 0) -> "Sizes":
        """Without `inputs`, it counts only those first parts."""
        subgoal, stack = config.encoder.subgoal_width(features), config.frame_stack
        inputs = inputs or stack * features + pose + subgoal
        return cls(inputs, features, stack, pose, subgoal, actions * config.chunk_len)

    @property
    def subgoal_columns(self) -> range:
        first = self.frame_stack * self.features + self.pose
        return range(first, first + self.subgoal)

    @property
    def feature_columns(self) -> list[int]:
        """The frames' and the subgoal's."""
        return [*range(self.frame_stack * self.features), *self.subgoal_columns]

    def seen(self, inputs: Array) -> dict[str, Array]:
        """The newest frame's features and the pose."""
        end = self.frame_stack * self.features
        features, pose = slice(end - self.features, end), slice(end, end + self.pose)
        return {"features": inputs[..., features], "proprio": inputs[..., pose]}


class StackedMLP(nn.Module):
    """`members` independent networks, run as one batched product a layer.

    The weights are buffers: an update passes in views of them that collect gradients.
    """

    def __init__(self, members: int, inputs: int, outputs: int, config: SacConfig) -> None:
        super().__init__()
        self.members = members
        self.layer_norm = config.layer_norm
        self.precision = torch.float32  # of the hidden layers' products
        sizes = [inputs, *[config.hidden_dim] * config.hidden_depth, outputs]
        for layer, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            weight = torch.empty(members, fan_in, fan_out).uniform_(-1, 1) / fan_in**0.5
            self.register_buffer(f"weight{layer}", weight)
            self.register_buffer(f"bias{layer}", torch.zeros(members, 1, fan_out))

    def weights(self) -> list[Tensor]:
        return list(self.buffers())

    def tracked_weights(self) -> list[Tensor]:
        return [weight.detach().requires_grad_() for weight in self.weights()]

    def run(self, inputs: Tensor, weights: list[Tensor] | None) -> Tensor:
        """`[batch, inputs]` to `[members, batch, outputs]`."""
        *hidden, last_weight, last_bias = weights or self.weights()
        values = inputs.expand(self.members, -1, -1)
        for weight, bias in zip(hidden[::2], hidden[1::2], strict=True):
            values = (values.to(self.precision) @ weight.to(self.precision)).float() + bias
            if self.layer_norm:
                values = functional.layer_norm(values, values.shape[-1:])
            values = values.relu()
        return values @ last_weight + last_bias


class Sample(NamedTuple):
    actions: Tensor  # in [-1, 1]
    log_density: Tensor
    means: Tensor  # the actions without noise


class Actor(StackedMLP):
    def __init__(self, input_dim: int, action_dim: int, config: SacConfig) -> None:
        """It begins at rest, with the noise that its entropy target asks for."""
        super().__init__(1, input_dim, 2 * action_dim, config)
        self.centre = nn.Parameter(torch.zeros(input_dim), requires_grad=False)
        self.gain = nn.Parameter(torch.ones(input_dim), requires_grad=False)
        (low, high), (*_, last_weight, last_bias) = LOG_STD_RANGE, self.weights()
        log_std = config.target_entropy - 0.5 * math.log(2 * math.pi * math.e)
        last_weight.zero_()
        last_bias[..., action_dim:] = torch.tensor((log_std - low) / (high - low)).logit(0.01)

    def scaled(self, inputs: Tensor) -> Tensor:
        return ((inputs - self.centre) * self.gain).clamp(-INPUT_LIMIT, INPUT_LIMIT)

    def forward(self, inputs: Tensor, noise: Tensor, weights: list[Tensor] | None = None) -> Sample:
        mean, spread = self.run(self.scaled(inputs), weights)[0].chunk(2, dim=1)
        low, high = LOG_STD_RANGE
        log_std = low + (high - low) * spread.sigmoid()
        raw = mean + log_std.exp() * noise
        log_gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        log_squash = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        return Sample(raw.tanh(), (log_gaussian - log_squash).sum(1), mean.tanh())

    @torch.inference_mode()
    def act(self, inputs: Array, noise: Array) -> Array:
        given = (torch.from_numpy(each).to(self.gain.device) for each in (inputs, noise))
        return self(*given).actions.cpu().numpy()


class Critics(StackedMLP):
    """Each gives a distribution over bins of the return, which learns faster than a regression."""

    def __init__(self, input_dim: int, action_dim: int, config: SacConfig) -> None:
        super().__init__(config.critics, input_dim + action_dim, BINS, config)

    def forward(
        self, scaled_inputs: Tensor, actions: Tensor, weights: list[Tensor] | None = None
    ) -> Tensor:
        """Logits `[critics, batch, bins]`. Doubled, actions spread as widely as the inputs."""
        return self.run(torch.cat([scaled_inputs, 2 * actions], dim=1), weights)
