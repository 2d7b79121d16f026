"""Fits the teacher of a run with `base_policy=clone`."""

import numpy as np

from subgoal_sac.control.behaviour_cloning import Examples
from subgoal_sac.core.arrays import Array
from subgoal_sac.models import Models
from subgoal_sac.video_planner.timeline import Timeline


def fit_clone(models: Models, examples: list[list[Examples]], rng: np.random.Generator) -> None:
    """Clones each task's examples."""
    assert models.clone
    features = [np.concatenate([demo.features for demo in task]) for task in examples]
    ends = [
        task.features[:, -1][rng.integers(len(task.features), size=len(rows))]
        for task, rows in zip(models.tasks, features, strict=True)
    ]
    actions = np.concatenate([demo.actions for task in examples for demo in task], dtype=np.float32)
    joined = Examples(np.concatenate(features), actions)
    models.clone.fit(joined, np.concatenate(ends), models.config.guide, rng)


def examples_along(
    models: Models, line: Timeline, demos: list[Array], count: int
) -> list[Examples]:
    """Each frame of a demo, with the action that follows its labelled path from there."""
    dynamics, found = models.robot.dynamics, []
    assert dynamics
    for path, frames, features in zip(line.paths, line.frames, demos, strict=False):
        places = np.linspace(0, count - 1, len(features))
        times = np.interp(places, frames, np.arange(len(frames))).round().astype(int)
        actions = dynamics.action(
            path[(times - 1).clip(0)], path[times], dynamics.goals(path, times)
        )
        found.append(Examples(features, np.tile(actions, models.config.chunk_len)))
    return found
