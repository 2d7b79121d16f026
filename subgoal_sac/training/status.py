"""What a run says on the console of how it is going. Nothing here changes what it learns."""

import logging
import shlex
from collections import deque
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from subgoal_sac.config import Job
from subgoal_sac.core.console import ProgressBar
from subgoal_sac.core.episode import Episode
from subgoal_sac.evaluation.plan_use import describe_plans
from subgoal_sac.runs import run_files
from subgoal_sac.runs.evidence import GOOD_ENOUGH
from subgoal_sac.runs.validations import Validation
from subgoal_sac.training.schedule import Progress

log = logging.getLogger(__name__)

RECENT_EPISODES = 20


def phase(collecting: bool, switched: bool) -> str:
    if switched:
        return "Training on generated plans"
    return "Collecting data" if collecting else "Training on demo plans"


class ConsoleStatus:
    def __init__(self, job: Job, progress: Progress) -> None:
        self._job, self._progress = job, progress
        self._recent: deque[bool] = deque(maxlen=RECENT_EPISODES)

    def note_episode(self, episode: Episode) -> None:
        self._recent.append(episode.solved)

    def show(self, bar: ProgressBar, title: str) -> None:
        """Validations may be far apart, so it also has the success of recent noisy episodes."""
        notes = [f"validation {row['success_rate']:.0%}" for row in self._progress.validations[-1:]]
        notes += [f"exploring {fmean(self._recent):.0%}"] if self._recent else []
        bar.describe(title, ", ".join(notes))
        bar.update(self._progress.sim_steps - bar.done)

    def validated(self, result: Validation, needed: float, switch_at: float | None) -> None:
        """`switch_at` is the success that a run on demo plans is waiting for."""
        solved = round(result.success_rate * result.episodes)
        text = f"validation {result.success_rate:.0%} ({solved} of {result.episodes} episodes"
        text += f", cut short as {needed:.0%} was out of reach)" if result.cut_short else ")"
        if switch_at and result.success_rate < switch_at <= 1:
            early = switch_at > self._job.config.threshold_for_vgen
            key = "practice.early_switch" if early else "threshold_for_vgen"
            text += f". Plans are the demos' until it has {switch_at:.0%} ({key})"
        log.info("Step %d: %s", result.sim_steps, text)

    def evaluated(self, row: Mapping[str, Any]) -> None:
        log.info("Step %d: evaluation %s", row["sim_steps"], _score(row))

    def finished(self, switched: bool) -> None:
        job, row = self._job, self._progress.scores[-1]
        why = ", as the task is solved" if run_files.is_solved(row, job.config) else ""
        log.info("Finished at step %d%s. Success: %s.", row["sim_steps"], why, _score(row))
        if not switched and job.config.threshold_for_vgen <= 1:
            log.info(
                "It is waiting to switch: validation has %.0f%%, and threshold_for_vgen is %.0f%%. "
                "To reach generated plans, resume with a larger num_train_steps.",
                100 * row["validation_success_rate"],
                100 * job.config.threshold_for_vgen,
            )
        aim = "see why it fails" if row["success_rate"] < GOOD_ENOUGH else "see what it learned"
        log.info("Next, %s: subgoal-sac report %s", aim, shlex.quote(str(job.folder)))


def _score(row: Mapping[str, Any]) -> str:
    policy = ", by SAC" if row.get("acted_by") != "base" else ", by the teacher alone"
    if row.get("acted_by") == "sac" and (teacher := row["base_success_rate"]) is not None:
        policy += f" (its teacher has {teacher:.0%})"
    return (
        f"{row['success_rate']:.0%} of {row['episodes']} episodes, on {describe_plans(row)}{policy}"
    )
