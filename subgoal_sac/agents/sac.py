"""Soft actor-critic, whose actor also imitates its own best episodes and its teacher."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from subgoal_sac.agents.acceleration import Update, accelerate
from subgoal_sac.agents.adam import Adam
from subgoal_sac.agents.distillation import imitation_error
from subgoal_sac.agents.networks import BINS, Actor, Critics
from subgoal_sac.agents.replay import Batch
from subgoal_sac.config import SacConfig
from subgoal_sac.core.precision import fastest_precision

METRICS = ("critic_loss", "q_value", "actor_loss", "entropy", "temperature")
SMOOTHING = 0.75  # bins over which a target is spread, as HL-Gauss recommends
MARGIN = 0.1  # of the returns' range, on each side of it


class Sac:
    def __init__(
        self, actor: Actor, config: SacConfig, device: torch.device, anchored: bool = False
    ) -> None:
        """It trains a copy of `actor`. `average` is the running mean of that, which acts.

        If it is `anchored`, it also keeps the actor as it is now, to imitate that.
        """
        self.config = config
        sizes = len(actor.gain), actor.weights()[-1].shape[-1] // 2
        self.critics = Critics(*sizes, config).to(device)
        self.actor = Actor(*sizes, config).to(device)
        self.actor.load_state_dict(actor.state_dict())
        self.average = copy.deepcopy(self.actor)
        self.anchors = [copy.deepcopy(self.actor)] if anchored else []
        self.target = copy.deepcopy(self.critics)
        self.log_alpha = torch.tensor(math.log(config.init_temperature), device=device)
        self.updates = 0
        self._bounds = torch.tensor([0, 1e-3], device=device)  # of the returns
        self._bins = torch.linspace(-MARGIN, 1 + MARGIN, BINS, device=device)
        self._latest = torch.zeros(len(METRICS), device=device)  # stays there: no host reads
        critic_rates = [config.critic_lr] * len(self.critics.weights())
        actor_rates = [config.actor_lr] * len(actor.weights()) + [config.alpha_lr]
        self._critic_optimiser = Adam(self.critics.weights(), critic_rates, config.weight_decay)
        self._actor_optimiser = Adam(
            [*self.actor.weights(), self.log_alpha], actor_rates, config.weight_decay
        )
        self._critic_step: Update = self._update_critics
        self._actor_step: Update = self._update_actor

    def expect_returns(self, low: float, high: float) -> None:
        """Widens the critics' bins, if they do not yet span these."""
        self._bounds[:1].clamp_(max=low)
        self._bounds[1:].clamp_(min=high)

    def update(self, batch: Batch, rng: np.random.Generator) -> None:
        def noise() -> Tensor:
            values = rng.standard_normal(batch.actions.shape, np.float32)
            return torch.from_numpy(values).to(batch.actions.device)

        self._critic_step(noise(), *batch)
        if self.updates % self.config.actor_update_frequency == 0:
            self._actor_step(noise(), *batch)
        self.updates += 1

    def _update_critics(self, noise: Tensor, *fields: Tensor) -> None:
        batch, returns = Batch(*fields), self._returns()
        actions = self.actor(batch.next_inputs, noise).actions
        values = self._values(self.target, batch.next_inputs, actions)
        # The least of the critics alone is too gloomy where successes are rare.
        wanted = batch.returns + batch.discounts * (values.amin(0) + values.mean(0)) / 2
        gaps = (returns - wanted.clamp(returns[0], returns[-1])[:, None]) / returns[:2].diff()
        shares = (-0.5 * (gaps / SMOOTHING).square()).softmax(-1)
        weights = self.critics.tracked_weights()
        logits = self.critics(self.actor.scaled(batch.inputs), batch.actions, weights)
        loss = -(shares * logits.log_softmax(-1)).sum(-1).mean()
        self._critic_optimiser.step(torch.autograd.grad(loss, weights))
        torch._foreach_lerp_(self.target.weights(), self.critics.weights(), self.config.critic_tau)
        self._latest[:2] = torch.stack([loss.detach(), wanted.mean()])

    def _update_actor(self, noise: Tensor, *fields: Tensor) -> None:
        batch, weights = Batch(*fields), self.actor.tracked_weights()
        actions, log_density, means = self.actor(batch.inputs, noise, weights)
        alpha, entropy = self.log_alpha.exp(), -log_density.mean()
        # In units of the largest reward for a step, the other terms suit any task.
        unit = self._bounds.abs().amax() * (1 - self.config.discount)
        value = self._values(self.critics, batch.inputs, actions).mean() / unit
        imitation = batch.cloning * imitation_error(means, batch.actions)
        if batch.taught.shape[1]:
            imitation = imitation + batch.pull * imitation_error(means, batch.taught)
        for anchor in self.anchors:
            first = anchor(batch.inputs, noise).means
            imitation = imitation + batch.anchoring * imitation_error(means, first)
        loss = imitation.mean() - value - alpha * entropy
        target_entropy = self.config.target_entropy * actions.shape[1]
        alpha_gradient = alpha * (entropy.detach() - target_entropy)
        self._actor_optimiser.step([*torch.autograd.grad(loss, weights), alpha_gradient])
        torch._foreach_lerp_(self.average.weights(), self.actor.weights(), self.config.actor_tau)
        self._latest[2:] = torch.stack([loss.detach(), entropy.detach(), alpha])

    def _values(self, critics: Critics, inputs: Tensor, actions: Tensor) -> Tensor:
        """`[critics, batch]`."""
        shares = critics(self.actor.scaled(inputs), actions).softmax(-1)
        return (shares * self._returns()).sum(-1)

    def _returns(self) -> Tensor:
        """That of each bin."""
        return torch.lerp(self._bounds[0], self._bounds[1], self._bins)

    def accelerate(self, example: Batch) -> None:
        """Compiles the updates on a CPU, or captures them as CUDA graphs. It changes no state."""
        before, noise = copy.deepcopy(self.state()), torch.zeros_like(example.actions)
        for network in (self.actor, self.critics, self.target):
            network.precision = fastest_precision(example.actions.device)
        try:
            self._critic_step = accelerate(self._update_critics, [noise, *example])
            self._actor_step = accelerate(self._update_actor, [noise, *example])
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
            "average": self.average.weights(),
            "anchor": [weight for anchor in self.anchors for weight in anchor.weights()],
            "critics": self.critics.weights(),
            "target": self.target.weights(),
            "log_alpha": [self.log_alpha],
            "bounds": [self._bounds],
            "critic_optimiser": self._critic_optimiser.tensors(),
            "actor_optimiser": self._actor_optimiser.tensors(),
            "metrics": [self._latest],
        }
