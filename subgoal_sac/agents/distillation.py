"""The actor's first weights: a copy of its teacher."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from subgoal_sac.agents.networks import Actor
from subgoal_sac.config import Config
from subgoal_sac.core import stopping
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.torch_seeds import seeded

PART_SPREAD = 2.0  # the root mean square length of each part of the input, once it is scaled
# Beside keypoints, features mostly tell one episode from another, so a critic learns them by heart.
FEATURES, FAINT = ("features", "subgoal"), 0.15
RATE = 3e-3


def distilled_actor(
    examples: Sequence[Mapping[str, Array]],
    actions: Array,
    action_dim: int,
    config: Config,
    rng: np.random.Generator,
    inherited: Mapping[str, torch.Tensor] | None = None,
) -> Actor:
    """`examples` are inputs by their parts. Without a teacher, `actions` has no columns.

    It begins from another actor's `inherited` weights, if they have the shapes of its own.
    """
    parts = [np.stack([each[name] for each in examples], dtype="f") for name in examples[0]]
    inputs = torch.from_numpy(np.concatenate(parts, axis=1))
    with seeded(rng):
        actor = Actor(inputs.shape[1], action_dim, config.sac)
    shapes = {name: weight.shape for name, weight in actor.state_dict().items()}
    if inherited and shapes == {name: weight.shape for name, weight in inherited.items()}:
        actor.load_state_dict(inherited)
    # With one scale for a whole part, a wide part drowns no other, and noise is not blown up.
    faint = [FAINT if config.has_waypoints and name in FEATURES else 1 for name in examples[0]]
    gains = [
        np.full(x.shape[1], share * PART_SPREAD / (x.var(0).sum() ** 0.5 or 1))
        for x, share in zip(parts, faint, strict=True)
    ]
    actor.centre.copy_(inputs.mean(0))
    actor.gain.copy_(torch.from_numpy(np.concatenate(gains)))
    if actions.size and config.actor_acts:
        imitate(actor, inputs.numpy(), actions, config, rng)
    return actor


def imitate(
    actor: Actor,
    inputs: Array,
    actions: Array,
    config: Config,
    rng: np.random.Generator,
    noise: Array | None = None,
) -> None:
    """Fits it in place. `noise` is the spread of that which is added to each input."""
    batches = rng.integers(len(inputs), size=(config.guide.fit_updates, config.sac.batch_size))
    weights, targets = actor.tracked_weights(), torch.from_numpy(actions).float()
    optimiser = torch.optim.Adam(weights, RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
    for rows in batches:
        stopping.check()
        seen = inputs[rows].astype(np.float32)
        if noise is not None:
            seen += noise * rng.standard_normal(seen.shape, np.float32)
        means = actor.run(actor.scaled(torch.from_numpy(seen)), weights)[
            0, :, : actions.shape[1]
        ].tanh()
        optimiser.zero_grad()
        imitation_error(means, targets[rows]).mean().backward()
        optimiser.step()
        schedule.step()


def imitation_error(means: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """Targets stop short of ±1, where tanh would leave the actor no gradient to come back by."""
    return (means - actions.clamp(-0.97, 0.97)).square().sum(1)
