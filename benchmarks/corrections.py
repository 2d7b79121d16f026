"""Steps to 90% on gym-hil's pick for SAC without a teacher, with and without corrections.

pip install gym-hil
MUJOCO_GL=egl python benchmarks/corrections.py [--experiments=corrected] [--seed=0] [--steps=N]

A script stands in for the person. It knows where the cube is, and helps only in training episodes.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from closed_loop import ENCODER, add_row, row_of
from other_envs import TASKS, UP, HilPick, film

from subgoal_sac import api
from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array

PATIENCE, TURN = 4, 8  # steps without progress before it takes over, and steps that it then acts
OPEN, CLOSE, SHUT = 0, 2, 255  # two actions of the gripper, and its reading when it is closed
MOST_EPISODES = 20_000


def advice(seen: dict[str, Array]) -> tuple[Array, float]:
    """What a person would do, and about how many metres the hand still has to go."""
    cube, closed = seen["environment_state"], seen["agent_pos"][14] / SHUT
    gap = cube - seen["agent_pos"][-3:]
    aside, away = float(np.linalg.norm(gap[:2])), float(np.linalg.norm(gap))
    if away < 0.02:
        move, grip, left = UP if closed > 0.9 else gap * 12, CLOSE, 0.1 - cube[2] - 0.05 * closed
    else:
        move, grip, left = 12 * (gap + UP * min(2 * aside, 0.08) * (aside > 0.015)), OPEN, 0.1
        left += away + aside + 0.05 * closed
    return np.r_[move / max(np.abs(move).max(), 1), grip].astype(np.float32), left


class Corrected(HilPick):
    def __init__(self, seed: int) -> None:
        super().__init__()
        starts = (seeds.start(seeds.Stream.TRAINING_START, i, seed) for i in range(MOST_EPISODES))
        self._training = {int(np.random.SeedSequence(x).generate_state(1)[0]) for x in starts}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._seen, info = super().reset(seed=seed, options=options)
        self._watches, self._least, self._stuck, self._turn = seed in self._training, np.inf, 0, 0
        return self._seen, info

    def step(self, action: Any) -> Any:
        better, left = advice(self._seen)
        self._stuck = 0 if left < self._least - 0.002 or self._turn else self._stuck + 1
        self._least = left if self._turn else min(left, self._least)
        if self._watches and self._stuck >= PATIENCE:
            self._turn = TURN
        helps, self._turn = self._turn > 0, max(self._turn - 1, 0)
        action = better if helps else action
        self._seen, *outcome, info = super().step(action)
        return self._seen, *outcome, info | {"is_intervention": helps, "teleop_action": action}


def measure(experiment: str, seed: int, steps: int) -> dict[str, Any]:
    task, videos = TASKS["HilPick"], Path("datasets/HilPick")
    film(task, videos)
    config = ENCODER | {"env.proprio": task.proprio, "base_policy": "none", "cores": 1}
    config |= {"embedding.loss": "keypoints"}
    config |= {"num_train_steps": steps, "eval_frequency": steps, "stop_when_solved": 0.9}
    make = partial(Corrected, seed) if experiment == "corrected" else task.make
    run = api.train(make, demos=videos, config=config, seed=seed, experiment_name=experiment)
    return row_of(run.folder)


def main(_: list[str]) -> None:
    given = flags.FLAGS
    for name in given.experiments:
        run = partial(measure, name, given.seed, given.steps)
        add_row(Path(given.table), name, "HilPick", given.seed, run)


if __name__ == "__main__":
    flags.DEFINE_list("experiments", ["corrected", "uncorrected"], "Which to measure.")
    flags.DEFINE_integer("seed", 0, "Of the runs.")
    flags.DEFINE_integer("steps", 50_000, "The most that a run may take.")
    flags.DEFINE_string("table", "docs/results.csv", "The table to add to.")
    app.run(main)
