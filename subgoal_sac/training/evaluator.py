"""A run's validations and evaluations, and the evidence that they leave."""

from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np

from subgoal_sac.config import Job
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.seeds import Stream
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import scores, signals
from subgoal_sac.models.learned import Models
from subgoal_sac.runs import run_files
from subgoal_sac.runs.evidence import Evidence
from subgoal_sac.training.planner_trainer import pose_error
from subgoal_sac.training.schedule import Progress
from subgoal_sac.training.setup.warm_up import new_episode


@dataclass(frozen=True)
class Evaluator:
    job: Job
    pool: EnvPool
    demos: list[list[Array]]  # each task's features
    reads_poses: bool  # whether the run depends on its labeller
    progress: Progress

    def validate(self, models: Models, needed: float = 0) -> list[bool]:
        return self._play(models, range(self._usual_starts), needed)

    def confirm(self, models: Models, validation: float, earlier: int) -> float | None:
        """Success on starts that are used only once, if `validation` is enough to end the run.

        A run validates many times on the same few starts, so one pass may well be luck.
        `earlier` counts the validations before this one.
        """
        needed, first = self.job.config.stop_when_solved, (earlier + 1) * self._many_starts
        if not models.switched or not 0 < needed <= validation:
            return None
        return fmean(self._play(models, range(first, first + self._many_starts), needed))

    @property
    def _usual_starts(self) -> int:
        return self.job.config.num_validation_episodes * len(self.job.tasks)

    @property
    def _many_starts(self) -> int:
        return max(self.job.config.num_eval_episodes * len(self.job.tasks), self._usual_starts)

    def _play(self, models: Models, starts: range, needed: float = 0) -> list[bool]:
        episodes = [new_episode(self.job, Stream.VALIDATION_START, index) for index in starts]
        return scores.validate(models, self.pool, episodes, needed)

    def evaluate(
        self, models: Models, validation: float, confirmed: float | None
    ) -> tuple[dict[str, Any], list[Episode]]:
        """The scores in a row of `eval.csv`, and the episodes."""
        tasks = self.job.tasks
        episodes = scores.evaluation_episodes(self.job.config.num_eval_episodes, len(tasks))
        row = asdict(scores.evaluate(models, self.pool, episodes))
        row |= scores.success_by_task(episodes, tasks)
        row["validation_success_rate"] = validation
        row[run_files.CONFIRMED] = confirmed
        row["acted_by"] = "sac" if models.config.use_sac else "base"
        row["base_success_rate"] = self.progress.teachers_score
        if not models.config.use_sac:
            row["base_success_rate"] = row["success_rate"]
        elif models.config.base_policy == "follow":
            row["base_success_rate"] = scores.first_success(models.without_sac(), self.pool)
        filmed = episodes[: scores.FILMED_EPISODES]
        row["pose_error"] = round(pose_error(filmed, models), 5) if self.reads_poses else None
        return row, episodes

    def evidence(
        self,
        models: Models,
        played: list[Episode],
        sim_steps: int,
        switched_at: int,
        seconds: dict[str, float],
    ) -> Evidence:
        tasks = self.job.tasks
        task = int(np.argmin(list(scores.success_by_task(played, tasks).values()) or [0]))
        episodes = [episode for episode in played if episode.task == task]
        failures = [episode for episode in episodes if not episode.solved]
        groups: dict[str, list[Any]] = {
            "demos": self.demos[task],
            "successes": [episode.features for episode in episodes if episode.solved],
            "failures": [episode.features for episode in failures],
        }
        arrays = {
            name: signals.progress_curves(models, task, each)
            for name, each in groups.items()
            if models.config.learns_embedding
        }
        found = {f"progress_of_{k}": float(v[:, -1].mean()) for k, v in arrays.items() if len(v)}
        found |= signals.scene_signals(models.tasks[task].clips[:, 0], episodes)
        found |= signals.path_signals(models, failures or episodes)
        found |= signals.planner_signals(models.tasks[task], episodes)
        found |= signals.ending_signals(models.tasks[task], failures)
        found["demo_frames"] = float(np.median([len(demo) for demo in self.demos[task]]))
        found["success_rate"] = 1 - len(failures) / len(episodes)
        passed = [max(step.tracking.passed for step in episode.steps) for episode in failures]
        arrays["stalls"] = np.bincount(
            np.array(passed, int), minlength=models.config.sample_per_seq
        )
        if failures:
            found["subgoals_in_failures"] = float(np.mean(passed)) / (len(arrays["stalls"]) - 1)
        filmed = scores.examples(episodes) if models.config.save_video else []
        for index, episode in enumerate(filmed):
            arrays |= signals.rollout(episode, models.tasks[task]).as_arrays(index)
        arrays |= signals.labels(models, task) | signals.keypoints(models.tasks[task], episodes)
        switch = switched_at if models.switched else None
        outcomes = [episode.solved for episode in filmed]
        return Evidence(tasks[task], sim_steps, switch, seconds, found, outcomes, arrays)
