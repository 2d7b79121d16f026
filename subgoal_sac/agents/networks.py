"""The actor, the twin critics, and what they are shown."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from subgoal_sac.agent import POSE_REPEATS
from subgoal_sac.config import Config, SacConfig
from subgoal_sac.core.arrays import Array

LOG_STD_RANGE = (-5.0, 2.0)  # as in XIRL's SAC
FREE_SPREAD = 0.3  # An action value that varies this much is given a residual of full size.
LEAST_FREEDOM = 0.05
BASE_REACH = 0.95  # nearer to 1, tanh would leave the actor no gradient
RESIDUAL_GAIN = 5.0  # brings a residual to the size of a critic's other inputs


def observation(history: Tensor, goal: Tensor, proprio: Tensor, base: Tensor) -> Tensor:
    """Joins features `[batch, stack, dim]`, the subgoal's, proprioception and the base's inputs.

    `base` ends in the base action, and has no columns without a base policy.
    """
    return torch.cat([history.flatten(1), goal, *[proprio] * POSE_REPEATS, base], dim=1).float()


class Sizes(NamedTuple):
    """The widths of SAC's input, of its parts, and of an action."""

    features: int
    pose: int
    action: int  # of a whole chunk
    subgoal: int
    base: int  # the controller's context and action
    observation: int

    @classmethod
    def of(cls, config: Config, features: int, pose: int, action: int) -> "Sizes":
        subgoal = config.encoder.subgoal_width(features)
        context = 6 * config.keypoints.count + pose + 1  # as `Follower.context` gives it
        base = config.has_base_policy * action + config.follows * context
        observation = config.frame_stack * features + subgoal + POSE_REPEATS * pose + base
        return cls(features, pose, action, subgoal, base, observation)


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

    def run(self, inputs: Tensor, weights: list[Tensor] | None) -> Tensor:
        """`[batch, inputs]` to `[members, batch, outputs]`."""
        *hidden, last_weight, last_bias = weights or self.weights()
        values = inputs.expand(self.members, -1, -1)
        for weight, bias in zip(hidden[::2], hidden[1::2], strict=True):
            values = (values.to(self.precision) @ weight.to(self.precision)).float() + bias
            if self.layer_norm:
                values = functional.layer_norm(values, values.shape[-1:])
            values = values.relu()
        if last_weight.shape[-1] == 1:  # BLAS is slow on a single column
            return (values * last_weight.mT).sum(-1, keepdim=True) + last_bias
        return values @ last_weight + last_bias


class Actor(StackedMLP):
    def __init__(
        self, observation_dim: int, action_dim: int, config: SacConfig, residual: bool = False
    ) -> None:
        """A residual actor begins as its base policy, with little noise."""
        super().__init__(1, observation_dim, 2 * action_dim, config)
        self.residual = residual
        if residual:
            self.weights()[-2].zero_()
            self.freedom = nn.Parameter(torch.ones(action_dim), requires_grad=False)

    @property
    def idle(self) -> bool:
        """Whether it has yet to add anything to its base policy."""
        return not self.weights()[-2].any()

    def keep_to(self, demonstrated: Tensor) -> None:
        """Leaves it little freedom in the action values that demos hardly vary."""
        self.freedom.copy_(
            (demonstrated.std(0, correction=0) / FREE_SPREAD).clamp(LEAST_FREEDOM, 1)
        )

    def forward(
        self, observations: Tensor, noise: Tensor, weights: list[Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Actions in [-1, 1] and their log-densities. Zero noise gives the mean action."""
        mean, spread = self.run(observations, weights)[0].chunk(2, dim=1)
        low, high = LOG_STD_RANGE
        log_std = low + (high - low) * spread.sigmoid()
        raw = mean + log_std.exp() * noise
        if self.residual:  # the density leaves out the freedom's constant, so entropy targets hold
            raw = self.freedom * raw + self._base(observations).atanh()
        log_gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        log_squash = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        return raw.tanh(), (log_gaussian - log_squash).sum(1)

    @torch.inference_mode()
    def act(self, observations: Array, noise: Array) -> Array:
        device = self.weights()[0].device
        given = (torch.from_numpy(each).to(device) for each in (observations, noise))
        return self(*given)[0].cpu().numpy()

    def residuals(self, observations: Tensor, actions: Tensor) -> Tensor:
        """How far `actions` are from the base's, enlarged where the actor has little freedom."""
        return (actions - self._base(observations)) / (self.freedom / FREE_SPREAD).clamp(max=1)

    def for_critics(self, observations: Tensor, actions: Tensor) -> Tensor:
        """What critics are shown of `actions`.

        A whole action tells which phase the task is in. Critics would credit it with the value of
        that phase, and the actor would chase a slope that is not there.
        """
        return RESIDUAL_GAIN * self.residuals(observations, actions) if self.residual else actions

    def _base(self, observations: Tensor) -> Tensor:
        return observations[:, -len(self.freedom) :].clamp(-BASE_REACH, BASE_REACH)


class Critics(StackedMLP):
    def __init__(self, observation_dim: int, action_dim: int, config: SacConfig) -> None:
        super().__init__(2, observation_dim + action_dim, 1, config)

    def forward(
        self, observations: Tensor, actions: Tensor, weights: list[Tensor] | None = None
    ) -> Tensor:
        """`[2, batch]`."""
        return self.run(torch.cat([observations, actions], dim=1), weights)[..., 0]
