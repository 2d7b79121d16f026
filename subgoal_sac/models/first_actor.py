"""Gives a run's models their first actor, before it has taken a step."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from torch import Tensor

from subgoal_sac.agent import Agent
from subgoal_sac.agents.distillation import distilled_actor
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Observation, State
from subgoal_sac.models.learned import Models
from subgoal_sac.robots.dynamics import as_moves
from subgoal_sac.teachers.rehearsal import imagined_episode

Example = tuple[dict[str, Array], Array]  # SAC's input by its parts, and the teacher's action

USES = 40  # batches in which each imagined state is met, about


def with_distilled_actor(
    models: Models,
    agent: Agent,
    teach: Callable[[State], Array],
    demos: Sequence[Sequence[Array] | Array],
    lived: Sequence[Example],
    rng: np.random.Generator,
    inherited: Mapping[str, Tensor] | None = None,
) -> Models:
    """It copies what was `lived`, and `teach` in imagined states. `demos` are features by task."""
    config = models.config
    count = config.guide.fit_updates * config.sac.batch_size // USES
    states = islice(_imagined(models, agent, demos, rng), max(count, config.horizon))
    imagined = [(agent.input_parts(state), teach(state)) for state in states]
    examples, actions = zip(*lived, *imagined, strict=True)
    moves = as_moves(agent.dynamics, np.stack([x["pose"] for x in examples]), np.stack(actions))
    actor = distilled_actor(examples, moves, agent.action_dim, config, rng, inherited)
    return replace(models, actor=actor)


def _imagined(
    models: Models, agent: Agent, demos: Sequence[Sequence[Array] | Array], rng: np.random.Generator
) -> Iterator[State]:
    while True:
        for index, task in enumerate(models.tasks):
            demo, keypoints = int(rng.integers(len(task.features))), np.zeros((0, 2))
            features, pose, found = demos[index][demo], np.zeros(models.sizes.pose), np.zeros(0)
            elsewhere = keypoints
            if task.prior and task.detector:
                elsewhere = rng.choice(task.prior.tracks[:, 0])
                pose, keypoints = task.prior.paths[demo, 0], task.prior.tracks[demo, 0]
                found = 1.0 * task.detector.on_objects
            start = Observation(task.clips[demo, 0], features[0], pose, keypoints, found)
            noise = models.config.guide.input_noise
            yield from imagined_episode(agent, index, start, elsewhere, features, noise, rng)
