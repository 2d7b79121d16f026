"""The training loop, and the state that a checkpoint holds."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from subgoal_sac.config import Job
from subgoal_sac.core import memory, stopping, timing
from subgoal_sac.core.console import ProgressBar
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.seeds import Stream
from subgoal_sac.core.states import from_state, to_state
from subgoal_sac.core.tensor_files import as_arrays
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import scores
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.models.learned import Models
from subgoal_sac.models.planners import with_planners
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.perception.familiarity import BadPicture
from subgoal_sac.runs import checkpoints, run_files, validations
from subgoal_sac.runs.event_writer import EventWriter
from subgoal_sac.runs.validations import Validation
from subgoal_sac.training.driver import TrainingDriver
from subgoal_sac.training.evaluator import Evaluator
from subgoal_sac.training.external_reward import external_reward
from subgoal_sac.training.learner import Learner
from subgoal_sac.training.logger import Logger
from subgoal_sac.training.planner_trainer import PlannerTrainer
from subgoal_sac.training.schedule import Progress, Schedule
from subgoal_sac.training.setup.first_models import set_up
from subgoal_sac.training.setup.warm_up import new_episode
from subgoal_sac.training.status import ConsoleStatus, phase
from subgoal_sac.training.switch import Switch

log = logging.getLogger(__name__)


class Trainer:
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
        collects = bool(self.planner and self.planner.needs_collection)
        self._schedule = Schedule(job, self.progress, collects)
        self._evaluator = Evaluator(job, pool, self.learner.demos, collects, self.progress)
        self._logger, self._status = Logger(job), ConsoleStatus(job, self.progress)
        memory.trim()

    def train(self) -> None:
        progress, encoder = self.progress, self.models.encoder.frozen
        self.checkpoints.set_aside_after(progress.sim_steps)
        used = encoder.backbone.name, encoder.precision, str(self.hardware.device)
        run_files.write_config(self.job, *used, progress.demo_corrections)
        self.writer = EventWriter(self.job.folder / "tb", progress.board_sizes, progress.sim_steps)
        total = progress.sim_steps if self._schedule.finished() else self.config.num_train_steps
        self._bar = ProgressBar(self._phase(), total, "steps", progress.sim_steps)
        with closing(self.writer), self._bar:
            if not progress.board_sizes:
                self.writer.text("config", (self.job.folder / run_files.CONFIG).read_text("utf-8"))
            with stopping.deferred():
                self.save()
            self._run(until=self.learner.worth_accelerating)
            if not self._schedule.finished():
                with timing.phase("compiling"):
                    self.learner.accelerate()  # all is saved, so a signal may cut it short
                self._run(until=lambda: False)
        self._status.finished(self.models.switched)

    def _run(self, until: Callable[[], bool]) -> None:
        with stopping.deferred(), timing.phase("training"):
            try:
                self._loop(until)
            except stopping.Stopped:
                self.save()
                log.info("Saved at step %d. Pass --resume to go on.", self.progress.sim_steps)
                raise
            except BadPicture as error:
                self.runner.running.clear()  # They may have gone blind on their way.
                self.save()
                steps = self.progress.sim_steps
                raise UserError(
                    f"{error} Saved at step {steps}: mend it, and pass --resume."
                ) from None

    def _loop(self, until: Callable[[], bool]) -> None:
        config, progress, schedule = self.config, self.progress, self._schedule
        while True:
            stopping.check()
            if self.switch.due and not (schedule.finished() or self._demo_plans_untried()):
                self._switch()
            elif self.switch.refit_due and not schedule.finished():
                self._fit_planners()
            self._status.show(self._bar, self._phase())
            free = schedule.may_interrupt() or not self.runner.running
            if free and schedule.evaluation_due():
                validation = self._validate()
                self._evaluate(validation, self._confirm(validation))
            elif free and self._check_due():
                self._check()
            elif schedule.finished():
                return
            elif until():
                self.save()
                return
            else:
                before = progress.sim_steps
                self.step()
                if schedule.crossed(config.log_frequency, before):
                    self._check_finite()
                    self._logger.log(self.writer, progress.sim_steps)
                if schedule.crossed(config.checkpoint_frequency, before):
                    self.save()

    def step(self) -> int:
        """One rollout segment, while SAC learns from the last. Returns its simulator steps."""
        schedule, progress, before = self._schedule, self.progress, self.progress.sim_steps
        began, planned_s = time.perf_counter(), timing.seconds["plan"]

        # Act toward subgoals, which are planned again whenever the objects stray.
        if schedule.may_interrupt() or not (self._check_due() or schedule.evaluation_due()):
            self.runner.begin({env: self._next_episode() for env in self.runner.idle_envs()})
        agent_steps, sim_steps, ended = self.runner.advance(schedule.rounds(self.pool.size))
        progress.sim_steps += sim_steps
        self.learner.publish()
        self._logger.note_losses(self.learner.sac.metrics())

        # Reward the ended episodes for their progress along those plans.
        for episode in ended:
            blind = bool(episode.latest and episode.latest.obs.fault)
            self._logger.note({"training/bad_pictures": blind})
            if blind:  # Its camera may have failed on the way, so nothing learns from it.
                continue
            self._logger.note_episode(episode, self.learner.add(episode), self.models.switched)
            self._status.note_episode(episode)
            self._note_score(episode)
            self.switch.note(episode.is_success(self.config.use_success_flag))
            if self.planner:
                self.planner.add(episode, self.models)

        # Label the demos again, and refit the plans and the reward.
        with timing.phase("fits"):
            if self.planner and schedule.plan_refit_due(before, bool(ended)):
                self._act_with(
                    self.planner.refit(self.models, self.learner.demos, self._collecting())
                )
            self.switch.refit_due = self.models.switched and schedule.planner_refit_due(before)
            if schedule.reward_refit_due(before):
                loss = self.learner.refit(self.config.embedding.refit_updates)
                self._logger.note({"training/embedding_loss": loss})

        # Update SAC, beside the next segment.
        self._logger.note({"training/teacher_pull": self.learner.pulls().sum(1).mean()})
        self.learner.queue_updates(agent_steps)
        if schedule.check_due(before):
            self.switch.check_due |= self.switch.worth_checking(self.models, self._collecting())
        planning_s = timing.seconds["plan"] - planned_s
        self._logger.note_speed(sim_steps, time.perf_counter() - began, planning_s)
        return sim_steps

    def _next_episode(self) -> Episode:
        episode = new_episode(self.job, Stream.TRAINING_START, self.progress.episodes)
        self.progress.episodes += 1
        filmed = self.config.has_waypoints
        filmed |= bool(self.planner and self.planner.tasks[episode.task].wants_frames)
        # The teacher is judged only after data collection, so it acts all through that.
        by_teacher = self.learner.guidance[episode.task].teachers_turn(self.config)
        by_teacher |= not self.config.use_sac
        collecting = by_teacher and self.config.follows and self._collecting()
        return replace(episode, keep_frames=filmed, by_teacher=by_teacher, collecting=collecting)

    def _note_score(self, episode: Episode) -> None:
        """Neither noise on its plans nor a wrong guess at the labels is held against a teacher."""
        on_trial = self.planner and self.planner.tasks[episode.task].on_trial
        if not (episode.collecting or on_trial):
            score = scores.score(episode, self.config)
            self.learner.guidance[episode.task].add(score, episode.by_teacher, self.config)

    def _act_with(self, models: Models) -> None:
        """Episodes that are in progress go on with the new models too."""
        self.models = self._driver.models = models
        self._driver.agent = build_agent(models)

    def _collecting(self) -> bool:
        return self._schedule.collecting(self.progress.sim_steps)

    def _phase(self) -> str:
        return phase(self._collecting(), self.models.switched)

    def _demo_plans_untried(self) -> bool:
        """The copy of an outside teacher may pass the threshold without going by the plans."""
        leads = (each.teacher_leads(self.config) for each in self.learner.guidance)
        return self.config.has_outside_teacher and any(leads)

    def _check_due(self) -> bool:
        """Never twice at one step, which would then have two scores."""
        checked = [row["sim_steps"] for row in self.progress.validations[-1:]]
        return self.switch.check_due and self.progress.sim_steps not in checked

    def _needed(self) -> float:
        return self.switch.needed(self.models, self._collecting())

    @timing.phase("planner")
    def _fit_planners(self) -> None:
        self.learner.wait()
        known = [
            each.follower(self.config, self.switch.validation) for each in self.learner.guidance
        ]
        lessons = self.planner.lessons(self.models, known) if self.planner else []
        with self.hardware.all_cores():
            device, steps = self.hardware.device, self.progress.sim_steps
            self._act_with(with_planners(self.models, device, lessons, steps))
        for guidance in self.learner.guidance:
            guidance.replanned(self.config)
        self.switch.refit_due = False

    def _switch(self) -> None:
        self._fit_planners()
        self.switch.due, self.switch.at_step = False, self.progress.sim_steps
        log.info("Step %d: switched to generated subgoals", self.progress.sim_steps)
        self.switch.check_due = self.config.switch.check_frequency > 0 and self._needed() <= 1
        self.writer.scalars({"planner/switched": 1}, self.progress.sim_steps)
        self.save()

    @timing.phase("evaluation")
    def _validate(self, needed: float = 0) -> Validation:
        self._check_finite()
        outcomes = self._evaluator.validate(self.models, needed)
        cut_short = len(outcomes) < self.config.num_validation_episodes * len(self.job.tasks)
        steps = self.progress.sim_steps
        result = Validation(steps, fmean(outcomes), len(outcomes), cut_short)
        self._status.validated(result, needed, None if self.models.switched else self._needed())
        return result

    @timing.phase("evaluation")
    def _confirm(self, validation: Validation) -> float | None:
        earlier = len(self.progress.validations)
        confirmed = self._evaluator.confirm(self.models, validation.success_rate, earlier)
        if confirmed is not None and confirmed < self.config.stop_when_solved:
            log.info("Step %d: fresh starts do not confirm that", validation.sim_steps)
        return confirmed

    def _record(self, validation: Validation) -> None:
        """Only once nothing can cut its check short, since a resume would repeat that."""
        self.progress.validations.append(validation._asdict())
        validations.write(self.job.folder, self.progress.validations)
        rate = {"validation/success_rate": validation.success_rate}
        self.writer.scalars(rate, validation.sim_steps)

    def _check(self) -> None:
        """A validation between evaluations, to switch or to stop without waiting for the next."""
        needed = self._needed()
        validation = self._validate(needed)
        confirmed = self._confirm(validation)
        if confirmed is not None and confirmed >= needed:
            self._evaluate(validation, confirmed)
            return
        self._return_to_training()
        self._record(validation)
        self.switch.check_due = False
        if not validation.cut_short:
            self.switch.review(validation.success_rate, self.models, self._collecting())

    @timing.phase("evaluation")
    def _evaluate(self, result: Validation, confirmed: float | None) -> None:
        progress, validation = self.progress, result.success_rate
        models = self.switch.unless_collapsed(validation, self.models)  # The score is of these.
        row, episodes = self._evaluator.evaluate(models, validation, confirmed)
        self._return_to_training()
        self._record(result)
        evidence = self._evaluator.evidence(
            models, episodes, progress.sim_steps, self.switch.at_step, progress.until_now().phases
        )
        returns = [self.learner.total_reward(episode) for episode in episodes]
        self._logger.log_evaluation(self.writer, row, episodes, returns, evidence)
        if validation >= progress.best_validation:
            progress.best_validation = validation
            best = {"policy": models.state(), "sim_steps": progress.sim_steps}
            checkpoints.write(self.checkpoints.best, self.job, best)
        self.switch.check_due = False
        self.switch.review(validation, self.models, self._collecting())
        if self.models.switched and not models.switched:
            self.writer.scalars({"planner/switched": 0}, progress.sim_steps)
        self._act_with(models)
        self.switch.refit_due &= models.switched
        wall_s = progress.until_now().wall_s
        progress.scores.append({"sim_steps": progress.sim_steps, "wall_s": wall_s, **row})
        self._status.evaluated(progress.scores[-1])
        self.save()

    def _return_to_training(self) -> None:
        """If validations dropped long episodes every time, none would ever be learned from."""
        running = len(self.runner.running)
        self._restore_simulators()
        if len(self.runner.running) < running and self.progress.rebuilds:
            self.progress.rebuilds = False
            log.info("From now on, a validation waits until the running episodes have ended.")

    def _restore_simulators(self) -> None:
        self.runner.restore([self._driver.history(e) for e in self.runner.running.values()])

    def _check_finite(self) -> None:
        self.learner.wait()
        if not self.learner.sac.is_finite():
            raise UserError(
                f"A loss is not finite at step {self.progress.sim_steps}. The last checkpoint is "
                "intact: lower sac.critic_lr or sac.actor_lr and pass --resume."
            )

    def save(self) -> None:
        self._check_finite()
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
