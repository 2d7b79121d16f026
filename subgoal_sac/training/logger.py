"""What a user watches: TensorBoard, videos and plots."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np

from subgoal_sac.config import Job
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.hardware import used_memory
from subgoal_sac.core.plans import Event
from subgoal_sac.core.video import write_video
from subgoal_sac.evaluation.scores import FILMED_EPISODES
from subgoal_sac.runs import media
from subgoal_sac.runs.event_writer import EventWriter
from subgoal_sac.runs.evidence import Evidence
from subgoal_sac.video_planner.guard import FAULTS

PLOTTED = 20  # episodes


class Logger:
    def __init__(self, job: Job) -> None:
        self._tasks, self._config, self._folder = job.tasks, job.config, job.folder
        self._unlogged: defaultdict[str, list[float]] = defaultdict(list)
        self._steps, self._seconds, self._planning_s = 0, 0.0, 0.0

    def note(self, values: Mapping[str, float]) -> None:
        """Each tag's mean goes into the next `log`."""
        for tag, value in values.items():
            self._unlogged[tag].append(value)

    def note_losses(self, metrics: Mapping[str, float]) -> None:
        """SAC gives exactly 0 for a network that it has not updated yet, which is no loss."""
        self.note({f"training/{name}": value for name, value in metrics.items() if value})

    def note_speed(self, sim_steps: int, seconds: float, planning_s: float) -> None:
        self._planning_s += planning_s
        self._steps += sim_steps
        self._seconds += seconds

    def note_episode(self, episode: Episode, terms: Mapping[str, float], switched: bool) -> None:
        self.note({f"reward/{name}": total for name, total in terms.items()})
        self.note(
            {
                "training/return": sum(terms.values()),
                "training/length": sum(episode.sim_steps),
                "training/success_rate": episode.solved,
                "training/corrected_share": sum(episode.corrections) / sum(episode.sim_steps),
                "training/subgoals_reached": episode.share_passed,
                "training/subgoal_distance": _subgoal_distance(episode),
                "training/generated_share": episode.generated_share,
            }
        )
        if len(self._tasks) > 1:
            self.note({f"training/success_rate/{self._tasks[episode.task]}": episode.solved})
        self.note({f"planner/{e.value}": episode.count(e) for e in Event if e.needs_plan})
        self.note({"planner/replanned": len(episode.plans) - 1})
        if switched:
            faults = [fault for plan in episode.plans for fault in plan.refusals]
            self.note({f"planner/{fault}": faults.count(fault) for fault in FAULTS})
            self.note({"planner/replaced": sum(plan.refused for plan in episode.plans)})

    def log(self, writer: EventWriter, step: int) -> None:
        values = {tag: fmean(noted) for tag, noted in self._unlogged.items()}
        values["speed/sim_steps_per_s"] = self._steps / self._seconds
        values["speed/planning_share"] = self._planning_s / self._seconds
        values["speed/memory_gb"] = used_memory() / 1e9
        writer.scalars(values, step)
        self._unlogged.clear()
        self._steps, self._seconds, self._planning_s = 0, 0.0, 0.0

    def log_evaluation(
        self,
        writer: EventWriter,
        row: Mapping[str, Any],
        episodes: list[Episode],
        returns: list[float],
        evidence: Evidence,
    ) -> None:
        config, folder, step = self._config, self._folder, evidence.sim_steps
        filmed = episodes[:FILMED_EPISODES]
        each_episode: dict[str, list[float]] = {
            "return": [] if config.reward_model.source else returns,  # That model is not asked.
            "length": [sum(episode.sim_steps) for episode in episodes],
            "steps_to_success": [
                episode.steps_to_success for episode in episodes if episode.solved
            ],
            "subgoal_distance": list(map(_subgoal_distance, episodes)),
        }
        writer.scalars({f"evaluation/{k}": fmean(x) for k, x in each_episode.items() if x}, step)
        evidence.write(folder)
        writer.scalars({f"diagnosis/{name}": x for name, x in evidence.signals.items()}, step)
        writer.scalars({f"seconds/{name}": x for name, x in evidence.seconds.items()}, step)
        writer.scalars({f"evaluation/{k}": x for k, x in row.items() if isinstance(x, float)}, step)
        strips = np.vstack([np.hstack(list(episode.plans[0].frames)) for episode in filmed])
        writer.pictures("evaluation/plans", strips[None], step)
        media.plot_distances(folder / "plots" / f"distance_{step:09d}.png", episodes[:PLOTTED])
        if config.save_video:
            videos = [media.beside_subgoal(episode) for episode in filmed]
            writer.pictures("evaluation/rollout", videos[0], step)
            for index, video in enumerate(videos):
                write_video(folder / "video" / f"{step:09d}_{index}.mp4", video)


def _subgoal_distance(episode: Episode) -> float:
    return fmean(step.tracking.to_subgoal for step in episode.steps)
