"""Another learner: the actor only clones its best episodes and its teacher, with no critic.

--config.parts.agent=my_agent:SelfImitation
"""

from typing import Any

import numpy as np
import torch


class SelfImitation:
    def __init__(self, built_in: Any) -> None:
        self.actor = built_in.average
        self.weights = self.actor.tracked_weights()
        self.optimiser = torch.optim.Adam(self.weights, 1e-4)

    def update(self, batch: Any, rng: np.random.Generator) -> None:
        means = self.actor(batch.inputs, torch.zeros_like(batch.actions), self.weights).means
        errors = batch.cloning * (means - batch.actions).square().sum(1)
        if batch.taught.shape[1]:
            errors = errors + batch.pull * (means - batch.taught).square().sum(1)
        self.optimiser.zero_grad()
        errors.mean().backward()
        self.optimiser.step()

    def state(self) -> dict[str, Any]:
        return self.optimiser.state_dict()

    def load_state(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state)
