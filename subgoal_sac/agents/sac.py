"""Soft actor-critic with twin critics and a learned temperature."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from subgoal_sac.agents.acceleration import Update, accelerate
from subgoal_sac.agents.adam import Adam
from subgoal_sac.agents.networks import Actor, Critics
from subgoal_sac.agents.replay import Batch
from subgoal_sac.config import SacConfig
from subgoal_sac.utils.precision import fastest_precision

METRICS = ("critic_loss", "q_value", "actor_loss", "entropy", "temperature")


class Sac:
    def __init__(
        self,
        actor: Actor,
        critics: Critics,
        config: SacConfig,
        device: torch.device,
    ) -> None:
        self.config = config
        self.actor = actor.to(device)
        self.critics = critics.to(device)
        self.target = copy.deepcopy(critics)
        self.log_alpha = torch.tensor(math.log(config.init_temperature), device=device)
        self.updates = 0
        self._latest = torch.zeros(len(METRICS), device=device)  # stays there: no host reads
        critic_rates = [config.critic_lr] * len(critics.weights())
        actor_rates = [config.actor_lr] * len(actor.weights()) + [config.alpha_lr]
        self._critic_optimiser = Adam(critics.weights(), critic_rates)
        self._actor_optimiser = Adam([*actor.weights(), self.log_alpha], actor_rates)
        self._critic_step: Update = self._update_critics
        self._actor_step: Update = self._update_actor

    def update(self, batch: Batch, rng: np.random.Generator, critics_only: bool = False) -> None:
        def noise() -> Tensor:
            values = rng.standard_normal(batch.actions.shape, np.float32)
            return torch.from_numpy(values).to(batch.actions.device)

        self._critic_step(noise(), *batch)
        if self.updates % self.config.actor_update_frequency == 0 and not critics_only:
            self._actor_step(noise(), batch.observations)
        self.updates += 1

    def _update_critics(self, noise: Tensor, *fields: Tensor) -> None:
        batch = Batch(*fields)
        actions, log_density = self.actor(batch.next_observations, noise)
        shown = self.actor.for_critics(batch.next_observations, actions)
        value = self.target(batch.next_observations, shown).amin(0)
        target = batch.returns + batch.discounts * (value - self.log_alpha.exp() * log_density)
        weights = _tracked(self.critics.weights())
        taken = self.actor.for_critics(batch.observations, batch.actions)
        q_values = self.critics(batch.observations, taken, weights)
        loss = (q_values - target).square().mean()
        self._critic_optimiser.step(torch.autograd.grad(loss, weights))
        torch._foreach_lerp_(self.target.weights(), self.critics.weights(), self.config.critic_tau)
        self._latest[:2] = torch.stack([loss.detach(), q_values.detach().mean()])

    def _update_actor(self, noise: Tensor, observations: Tensor) -> None:
        weights = _tracked(self.actor.weights())
        actions, log_density = self.actor(observations, noise, weights)
        alpha, entropy = self.log_alpha.exp(), -log_density.mean()
        shown = self.actor.for_critics(observations, actions)
        loss = -self.critics(observations, shown).amin(0).mean() - alpha * entropy
        if self.actor.residual:
            residuals = self.actor.residuals(observations, actions)
            loss = loss + self.config.guide_weight * residuals.square().sum(1).mean()
        target_entropy = self.config.target_entropy * actions.shape[1]
        alpha_gradient = alpha * (entropy.detach() - target_entropy)
        self._actor_optimiser.step([*torch.autograd.grad(loss, weights), alpha_gradient])
        self._latest[2:] = torch.stack([loss.detach(), entropy.detach(), alpha])

    def accelerate(self, example: Batch) -> None:
        """Compiles the updates on a CPU, or captures them as CUDA graphs. It changes no state."""
        before, noise = copy.deepcopy(self.state()), torch.zeros_like(example.actions)
        for network in (self.actor, self.critics, self.target):
            network.precision = fastest_precision(example.actions.device)
        try:
            self._critic_step = accelerate(self._update_critics, [noise, *example])
            self._actor_step = accelerate(self._update_actor, [noise, example.observations])
        finally:
            self.load_state(before)

    def metrics(self) -> dict[str, float]:
        """Those of the latest update."""
        return dict(zip(METRICS, self._latest.tolist(), strict=True))

    def is_finite(self) -> bool:
        return all(t.isfinite().all() for group in self._tensors().values() for t in group)

    def state(self) -> dict[str, Any]:
        return {"updates": self.updates, **self._tensors()}

    def load_state(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        for name, group in self._tensors().items():
            for tensor, stored in zip(group, state[name], strict=True):
                tensor.copy_(stored)  # in place, where compiled code expects to find it

    def _tensors(self) -> dict[str, list[Tensor]]:
        return {
            "actor": self.actor.weights(),
            "critics": self.critics.weights(),
            "target": self.target.weights(),
            "log_alpha": [self.log_alpha],
            "critic_optimiser": self._critic_optimiser.tensors(),
            "actor_optimiser": self._actor_optimiser.tensors(),
            "metrics": [self._latest],
        }


def _tracked(weights: list[Tensor]) -> list[Tensor]:
    """Views that collect gradients. The networks' own weights never do."""
    return [weight.detach().requires_grad_() for weight in weights]
