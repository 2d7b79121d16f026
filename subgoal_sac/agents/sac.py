"""Soft actor-critic with twin critics and a learned temperature."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from subgoal_sac.agents.cuda_graph import Graphed
from subgoal_sac.agents.networks import Actor, Critics
from subgoal_sac.agents.replay import Batch
from subgoal_sac.config import SacConfig

METRICS = ("critic_loss", "q_value", "actor_loss", "entropy", "temperature")


class Sac:
    def __init__(
        self, actor: Actor, critics: Critics, config: SacConfig, device: torch.device
    ) -> None:
        self.config = config
        self.actor = actor.to(device)
        self.critics = critics.to(device)
        self.target = copy.deepcopy(critics).requires_grad_(False)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(config.init_temperature)).to(device))
        self.updates = 0
        self._latest = torch.zeros(len(METRICS), device=device)  # stays there: no host reads
        self._critic_weights: list[Tensor] = list(critics.parameters())
        self._target_weights: list[Tensor] = list(self.target.parameters())
        self._actor_weights: list[Tensor] = [*actor.parameters(), self.log_alpha]
        cuda = device.type == "cuda"
        self._critic_optimiser = torch.optim.Adam(
            critics.parameters(), config.critic_lr, fused=True, capturable=cuda
        )
        self._actor_optimiser = torch.optim.Adam(
            [{"params": actor.parameters()}, {"params": [self.log_alpha], "lr": config.alpha_lr}],
            config.actor_lr,
            fused=True,
            capturable=cuda,
        )
        self._critic_step: Callable[..., None] = self._update_critics
        self._actor_step: Callable[..., None] = self._update_actor
        if cuda:
            self._critic_step = Graphed(self._update_critics)
            self._actor_step = Graphed(self._update_actor)

    def update(self, batch: Batch, rng: np.random.Generator) -> None:
        noise = torch.from_numpy(rng.standard_normal((2, *batch.actions.shape), np.float32))
        noise = noise.to(batch.actions.device)
        self._critic_step(noise[0], *batch)
        if self.updates % self.config.actor_update_frequency == 0:
            self._actor_step(noise[1], batch.observations)
        self.updates += 1

    def _update_critics(self, noise: Tensor, *fields: Tensor) -> None:
        batch = Batch(*fields)
        with torch.no_grad():
            actions, log_density = self.actor(batch.next_observations, noise)
            value = self.target(batch.next_observations, actions).amin(0)
            target = batch.returns + batch.discounts * (value - self.log_alpha.exp() * log_density)
        q_values = self.critics(batch.observations, batch.actions)
        loss = (q_values - target).square().mean()
        _descend(self._critic_optimiser, loss, self._critic_weights)
        with torch.no_grad():
            torch._foreach_lerp_(self._target_weights, self._critic_weights, self.config.critic_tau)
            self._latest[:2] = torch.stack([loss, q_values.mean()])

    def _update_actor(self, noise: Tensor, observations: Tensor) -> None:
        actions, log_density = self.actor(observations, noise)
        alpha, entropy = self.log_alpha.exp(), -log_density.mean()
        actor_loss = -self.critics(observations, actions).amin(0).mean() - alpha.detach() * entropy
        target_entropy = -actions.shape[1]
        alpha_loss = alpha * (entropy.detach() - target_entropy)
        _descend(self._actor_optimiser, actor_loss + alpha_loss, self._actor_weights)
        with torch.no_grad():
            self._latest[2:] = torch.stack([actor_loss, entropy, alpha])

    def metrics(self) -> dict[str, float]:
        """Those of the latest update."""
        return dict(zip(METRICS, self._latest.tolist(), strict=True))

    def is_finite(self) -> bool:
        tensors = [self._latest, *self._critic_weights, *self._actor_weights]
        return all(tensor.isfinite().all() for tensor in tensors)

    def state(self) -> dict[str, Any]:
        """All but the actor's weights, which belong to the policy."""
        return {
            "critics": self.critics.state_dict(),
            "target": self.target.state_dict(),
            "log_alpha": self.log_alpha.detach(),
            "critic_optimiser": self._critic_optimiser.state_dict()["state"],
            "actor_optimiser": self._actor_optimiser.state_dict()["state"],
            "updates": self.updates,
            "latest": self._latest,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.critics.load_state_dict(state["critics"])
        self.target.load_state_dict(state["target"])
        self.log_alpha.data.copy_(state["log_alpha"])
        self._latest.copy_(state["latest"])
        self.updates = state["updates"]
        for optimiser, moments in (
            (self._critic_optimiser, state["critic_optimiser"]),
            (self._actor_optimiser, state["actor_optimiser"]),
        ):  # rates and device flags come from today's config
            optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor, weights: list[Tensor]) -> None:
    for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
        weight.grad = gradient.contiguous()
    optimiser.step()
