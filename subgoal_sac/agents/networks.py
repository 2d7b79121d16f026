"""The actor, the twin critics, and what they are shown."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from subgoal_sac.config import SacConfig

HAND_REPEATS = 4  # so that a few readings are not drowned out by the features
LOG_STD_RANGE = (-5.0, 2.0)


def observation(history: Tensor, goal: Tensor, hand: Tensor) -> Tensor:
    """Joins features `[batch, stack, dim]`, the subgoal's `[batch, dim]` and `[batch, hand]`."""
    return torch.cat([history.flatten(1), goal, *[hand] * HAND_REPEATS], dim=1).float()


def observation_dim(frame_stack: int, feature_dim: int, hand_dim: int) -> int:
    return (frame_stack + 1) * feature_dim + HAND_REPEATS * hand_dim


class StackedMLP(nn.Module):
    """`members` independent networks, run as one batched product a layer."""

    def __init__(self, members: int, inputs: int, outputs: int, config: SacConfig) -> None:
        super().__init__()
        sizes = list(pairwise([inputs, *[config.hidden_dim] * config.hidden_depth, outputs]))
        self.weights = nn.ParameterList(
            torch.empty(members, m, n).uniform_(-(m**-0.5), m**-0.5) for m, n in sizes
        )
        self.biases = nn.ParameterList(torch.zeros(members, 1, n) for _, n in sizes)
        self.members = members
        self.layer_norm = config.layer_norm

    def forward(self, inputs: Tensor) -> Tensor:
        """`[batch, inputs]` to `[members, batch, outputs]`."""
        *hidden, (weight, bias) = zip(self.weights, self.biases, strict=True)
        values = inputs.expand(self.members, -1, -1)
        for hidden_weight, hidden_bias in hidden:
            values = torch.baddbmm(hidden_bias, values, hidden_weight)
            if self.layer_norm:
                values = functional.layer_norm(values, values.shape[-1:])
            values = values.relu()
        return torch.baddbmm(bias, values, weight)


class Actor(nn.Module):
    def __init__(self, observation_dim: int, action_dim: int, config: SacConfig) -> None:
        super().__init__()
        self.body = StackedMLP(1, observation_dim, 2 * action_dim, config)

    def forward(self, observations: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions in [-1, 1] and their log-densities. Zero noise gives the mean action."""
        mean, spread = self.body(observations)[0].chunk(2, dim=1)
        low, high = LOG_STD_RANGE
        log_std = low + (high - low) * spread.sigmoid()
        raw = mean + log_std.exp() * noise
        log_gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        log_squash = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        return raw.tanh(), (log_gaussian - log_squash).sum(1)


class Critics(nn.Module):
    def __init__(self, observation_dim: int, action_dim: int, config: SacConfig) -> None:
        super().__init__()
        self.body = StackedMLP(2, observation_dim + action_dim, 1, config)

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        """`[2, batch]`."""
        return self.body(torch.cat([observations, actions], dim=1))[..., 0]
