"""How far a run has come, and what is due there."""

import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from subgoal_sac.config import Job
from subgoal_sac.core import timing
from subgoal_sac.core.hardware import SMALL_UPDATE
from subgoal_sac.runs import run_files

MAX_ROUNDS = 10  # agent steps that the envs take between meetings with the learner
LATER_REFITS = 3  # times as far apart once data collection has ended, since they then gain less
CHECK_GROWTH = 1.2  # the least ratio of the steps at two checks
MAX_WORK = 40 * SMALL_UPDATE


@dataclass
class Progress:
    sim_steps: int = 0
    episodes: int = 0  # begun
    rebuilds: bool = True  # whether the env's episodes come out the same when they are rebuilt
    best_validation: float = -1.0
    teachers_score: float | None = None  # on the evaluation starts, unless it follows the plans
    scores: list[dict[str, Any]] = field(default_factory=list)  # the rows of eval.csv
    validations: list[dict[str, Any]] = field(default_factory=list)  # and of validation.csv
    wall_s: float = 0.0  # of earlier processes
    board_sizes: dict[str, int] = field(default_factory=dict)  # of TensorBoard's files
    phases: dict[str, float] = field(default_factory=dict)  # seconds, of earlier processes
    # By task: the values that the check of the demos found for keys of `demos`.
    demo_corrections: dict[str, dict[str, Any]] = field(default_factory=dict)

    def until_now(self) -> "Progress":
        """A copy whose times include this process's."""
        wall_s = round(self.wall_s + time.time() - timing.command_began(), 1)
        spent = defaultdict(float, self.phases)
        for name, seconds in timing.phases_so_far().items():
            spent[name] += seconds
        spent["start_up"] += wall_s - sum(spent.values())
        return replace(self, wall_s=wall_s, phases={k: round(x, 1) for k, x in spent.items()})


class Schedule:
    """`before` is the count of simulator steps before the latest segment."""

    def __init__(self, job: Job, progress: Progress, collects: bool) -> None:
        self._job, self._config, self._progress = job, job.config, progress
        self._collects = collects  # whether the labeller learns online
        self._turns = len(job.tasks) if collects else 1  # each task collects its own data

    def crossed(self, frequency: int, before: int) -> bool:
        return frequency > 0 and self._progress.sim_steps // frequency > before // frequency

    def collecting(self, sim_steps: int) -> bool:
        return self._collects and sim_steps < self._turns * self._config.practice.steps

    def plan_refit_due(self, before: int, episodes_ended: bool) -> bool:
        """With no warm-up behind it, a run learns much from each of its first episodes."""
        frequency = self._turns * self._config.practice.refit_frequency
        early = bool(self._job.init_from) and episodes_ended and before < frequency
        if self._collects and not self.collecting(before):
            frequency *= LATER_REFITS
        return early or self.crossed(frequency, before)

    def planner_refit_due(self, before: int, switched_at: int) -> bool:
        """Also as data collection ends, since the demos' labels were changing until then."""
        collected = self.collecting(before) and not self.collecting(self._progress.sim_steps)
        frequency = self._turns * self._config.planner.refit_frequency
        # A fit takes as long as thousands of steps, and changes ever less.
        frequency *= 2 ** max((before // max(frequency, 1)).bit_length() - 2, 0)
        learns = self._config.has_waypoints and not self._config.planner.source
        is_stale = before - switched_at >= frequency / 3
        return learns and (collected or (is_stale and self.crossed(frequency, before)))

    def reward_refit_due(self, before: int) -> bool:
        frequency = self._turns * self._config.embedding.refit_frequency
        return self._config.learns_embedding and self.crossed(frequency, before)

    def check_due(self, before: int) -> bool:
        """A check costs thousands of steps, so in a long run they come ever further apart."""
        steps, last = self._progress.sim_steps, self._progress.validations[-1:]
        spaced = not last or steps >= CHECK_GROWTH * last[0]["sim_steps"]
        return spaced and self.crossed(self._turns * self._config.switch.check_frequency, before)

    def evaluation_due(self) -> bool:
        steps, rows = self._progress.sim_steps, self._progress.scores
        last = rows[-1]["sim_steps"] if rows else 0
        unscored = self._steps_left() <= 0 and (last < steps or not rows)
        return unscored or self.crossed(self._config.eval_frequency, last)

    def may_interrupt(self) -> bool:
        """Whether a validation may take the simulators from episodes that are in progress."""
        return self._progress.rebuilds or self._steps_left() <= 0

    def finished(self) -> bool:
        rows = self._progress.scores
        solved = bool(rows) and run_files.is_solved(rows[-1], self._config)
        return solved or (self._steps_left() <= 0 and not self.evaluation_due())

    def rounds(self, envs: int) -> int:
        """Of the next segment. Expensive updates get few, since a stop must wait for them."""
        sac, left = self._config.sac, self._steps_left() // (envs * self._config.stride)
        work = envs * sac.updates_per_step * sac.batch_size * sac.hidden_dim**2
        return max(1, min(MAX_ROUNDS, MAX_WORK // work, left))

    def _steps_left(self) -> int:
        return self._config.num_train_steps - self._progress.sim_steps
