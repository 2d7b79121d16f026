"""All that a run holds while it trains, which is what a checkpoint stores."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any

from subgoal_sac.config import Job
from subgoal_sac.core import memory, stopping
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.states import from_state, to_state
from subgoal_sac.core.tensor_files import as_arrays
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.models.learned import Models
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.runs import checkpoints, run_files, validations
from subgoal_sac.runs.event_writer import EventWriter
from subgoal_sac.training.driver import TrainingDriver
from subgoal_sac.training.external_reward import external_reward
from subgoal_sac.training.learner import Learner
from subgoal_sac.training.logger import Logger
from subgoal_sac.training.planner_trainer import PlannerTrainer
from subgoal_sac.training.schedule import Progress, Schedule
from subgoal_sac.training.setup.first_models import set_up
from subgoal_sac.training.status import ConsoleStatus
from subgoal_sac.training.switch import Switch

log = logging.getLogger(__name__)


class RunState:
    def __init__(
        self,
        job: Job,
        pool: EnvPool,
        hardware: Hardware,
        state: dict[str, Any] | None,
    ) -> None:
        """Continues from a checkpoint's `state`, or else records, encodes and warms up."""
        self.job, self.config, self.pool, self.hardware = job, job.config, pool, hardware
        self.checkpoints = checkpoints.Checkpoints(job.folder)
        self.switch, running, external = Switch(), {}, external_reward(job.config, pool, hardware)
        if state is None:
            models, self.learner, self.planner, self.progress = set_up(
                job, pool, hardware, external
            )
            self.switch.due = bool(job.init_from) and job.config.threshold_for_vgen <= 0
        else:
            models = Models.from_state(state["policy"], job.config, hardware)
            self.learner = Learner(job, models, [], hardware)
            self.learner.load_state(state["learner"])
            self.planner = from_state(PlannerTrainer, as_arrays(state["practice"]))
            self.progress = Progress(**state["progress"])
            self.switch = Switch(**state["switch"])
            threshold = job.config.threshold_for_vgen
            if threshold < state["job"].config.threshold_for_vgen and not models.switched:
                self.switch.check_due = threshold <= 1
            running = {
                env: from_state(Episode, e) for env, e in as_arrays(state["running"]).items()
            }
        self.models = models
        self._driver = TrainingDriver(
            pool,
            job.config,
            build_agent(models),
            models,
            self.learner.guidance,
            external_reward=external,
        )
        self.runner = RolloutRunner(pool, self._driver)
        self.runner.running = running
        self._restore_simulators()
        self.collects = bool(self.planner and self.planner.needs_collection)
        self.schedule = Schedule(job, self.progress, self.collects)
        self.logger, self.status = Logger(job), ConsoleStatus(job, self.progress)
        memory.trim()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Puts the run's folder as it was at this state, saves that, and opens the log."""
        progress, encoder, folder = self.progress, self.models.encoder.frozen, self.job.folder
        self.checkpoints.set_aside_after(progress.sim_steps)
        used = encoder.backbone.name, encoder.precision, str(self.hardware.device)
        run_files.write_config(self.job, *used, progress.demo_corrections)
        self.writer = EventWriter(folder / "tb", progress.board_sizes, progress.sim_steps)
        with closing(self.writer):
            if not progress.board_sizes:
                self.writer.text("config", (folder / run_files.CONFIG).read_text("utf-8"))
            with stopping.deferred():
                self.save()
            yield

    def act_with(self, models: Models) -> None:
        """Episodes that are in progress go on with the new models too."""
        self.models = self._driver.models = models
        self._driver.agent = build_agent(models)

    def collecting(self) -> bool:
        return self.schedule.collecting(self.progress.sim_steps)

    def return_to_training(self) -> None:
        """If validations dropped long episodes every time, none would ever be learned from."""
        running = len(self.runner.running)
        self._restore_simulators()
        if len(self.runner.running) < running and self.progress.rebuilds:
            self.progress.rebuilds = False
            log.info("From now on, a validation waits until the running episodes have ended.")

    def _restore_simulators(self) -> None:
        self.runner.restore([self._driver.history(e) for e in self.runner.running.values()])

    def check_finite(self) -> None:
        self.learner.wait()
        if not self.learner.sac.is_finite():
            raise UserError(
                f"A loss is not finite at step {self.progress.sim_steps}. The last checkpoint is "
                "intact: lower sac.critic_lr or sac.actor_lr and pass --resume."
            )

    def save(self) -> None:
        self.check_finite()
        state = {
            "policy": self.models.state(),
            "learner": self.learner.state(),
            "practice": to_state(self.planner),
            "progress": asdict(self.progress.until_now()) | {"board_sizes": self.writer.sizes()},
            "switch": dict(vars(self.switch)),
            "running": to_state(self.runner.running),
        }
        self.checkpoints.save(self.job, state, self.progress.sim_steps)
        run_files.write_scores(self.job.folder, self.progress.scores)
        validations.write(self.job.folder, self.progress.validations)
