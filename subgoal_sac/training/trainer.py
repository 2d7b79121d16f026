"""The training loop."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from subgoal_sac.core import stopping, timing
from subgoal_sac.core.console import ProgressBar
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.seeds import Stream
from subgoal_sac.evaluation import scores
from subgoal_sac.models.planners import with_planners
from subgoal_sac.perception.familiarity import BadPicture
from subgoal_sac.training.checks import Checks
from subgoal_sac.training.run_state import RunState
from subgoal_sac.training.setup.warm_up import new_episode
from subgoal_sac.training.status import phase

log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, run: RunState) -> None:
        self.run, self._checks = run, Checks(run)

    def train(self) -> None:
        run, steps = self.run, self.run.progress.sim_steps
        total = steps if run.schedule.finished() else run.config.num_train_steps
        self._bar = ProgressBar(self._phase(), total, "steps", steps)
        with run.opened(), self._bar:
            self._train(until=run.learner.worth_accelerating)
            if not run.schedule.finished():
                with timing.phase("compiling"):
                    run.learner.accelerate()  # all is saved, so a signal may cut it short
                self._train(until=lambda: False)
        run.status.finished(run.models.switched)

    def _train(self, until: Callable[[], bool]) -> None:
        run = self.run
        with stopping.deferred(), timing.phase("training"):
            try:
                self._loop(until)
            except stopping.Stopped:
                run.save()
                log.info("Saved at step %d. Pass --resume to go on.", run.progress.sim_steps)
                raise
            except BadPicture as error:
                run.runner.running.clear()  # They may have gone blind on their way.
                run.save()
                steps = run.progress.sim_steps
                raise UserError(
                    f"{error} Saved at step {steps}: mend it, and pass --resume."
                ) from None

    def _loop(self, until: Callable[[], bool]) -> None:
        run = self.run
        config, progress, schedule = run.config, run.progress, run.schedule
        while True:
            stopping.check()
            if run.switch.due and not (schedule.finished() or self._demo_plans_untried()):
                self._switch()
            elif run.switch.refit_due and not schedule.finished():
                self._fit_planners()
            run.status.show(self._bar, self._phase())
            free = schedule.may_interrupt() or not run.runner.running
            if free and schedule.evaluation_due():
                self._checks.evaluate()
            elif free and self._checks.check_due():
                self._checks.check()
            elif schedule.finished():
                return
            elif until():
                run.save()
                return
            else:
                before = progress.sim_steps
                self.step()
                if schedule.crossed(config.log_frequency, before):
                    run.check_finite()
                    run.logger.log(run.writer, progress.sim_steps)
                if schedule.crossed(config.checkpoint_frequency, before):
                    run.save()

    def step(self) -> int:
        """One rollout segment, while SAC learns from the last. Returns its simulator steps."""
        run = self.run
        schedule, progress, before = run.schedule, run.progress, run.progress.sim_steps
        began, planned_s = time.perf_counter(), timing.seconds["plan"]

        # Act toward subgoals, which are planned again whenever the objects stray.
        if schedule.may_interrupt() or not (self._checks.check_due() or schedule.evaluation_due()):
            run.runner.begin({env: self._next_episode() for env in run.runner.idle_envs()})
        agent_steps, sim_steps, ended = run.runner.advance(schedule.rounds(run.pool.size))
        progress.sim_steps += sim_steps
        run.learner.publish()
        run.logger.note_losses(run.learner.sac.metrics())

        # Reward the ended episodes for their progress along those plans.
        for episode in ended:
            blind = bool(episode.latest and episode.latest.obs.fault)
            run.logger.note({"training/bad_pictures": blind})
            if blind:  # Its camera may have failed on the way, so nothing learns from it.
                continue
            run.logger.note_episode(episode, run.learner.add(episode), run.models.switched)
            run.status.note_episode(episode)
            self._note_score(episode)
            run.switch.note(episode.is_success(run.config.use_success_flag))
            if run.planner:
                run.planner.add(episode, run.models)

        # Label the demos again, and refit the plans and the reward.
        with timing.phase("fits"):
            if run.planner and schedule.plan_refit_due(before, bool(ended)):
                with run.hardware.all_cores():
                    run.act_with(run.planner.refit(run.models, run.learner.demos, run.collecting()))
            due = schedule.planner_refit_due(before, run.switch.at_step)
            run.switch.refit_due = run.models.switched and due
            if schedule.reward_refit_due(before):
                loss = run.learner.refit(run.config.embedding.refit_updates)
                run.logger.note({"training/embedding_loss": loss})

        # Update SAC, beside the next segment.
        run.logger.note({"training/teacher_pull": run.learner.pulls().sum(1).mean()})
        run.learner.queue_updates(agent_steps)
        if schedule.check_due(before):
            run.switch.check_due |= run.switch.worth_checking(run.models, run.collecting())
        planning_s = timing.seconds["plan"] - planned_s
        run.logger.note_speed(sim_steps, time.perf_counter() - began, planning_s)
        return sim_steps

    def _next_episode(self) -> Episode:
        run = self.run
        episode = new_episode(run.job, Stream.TRAINING_START, run.progress.episodes)
        run.progress.episodes += 1
        filmed = run.config.has_waypoints
        filmed |= bool(run.planner and run.planner.tasks[episode.task].wants_frames)
        # The teacher is judged only after data collection, so it acts all through that.
        by_teacher = run.learner.guidance[episode.task].teachers_turn(run.config)
        by_teacher |= not run.config.use_sac
        collecting = by_teacher and run.config.follows and run.collecting()
        return replace(episode, keep_frames=filmed, by_teacher=by_teacher, collecting=collecting)

    def _note_score(self, episode: Episode) -> None:
        """Neither noise on its plans nor a wrong guess at the labels is held against a teacher."""
        run = self.run
        on_trial = run.planner and run.planner.tasks[episode.task].on_trial
        if not (episode.collecting or on_trial):
            score = scores.score(episode, run.config)
            run.learner.guidance[episode.task].add(score, episode.by_teacher, run.config)

    def _phase(self) -> str:
        return phase(self.run.collecting(), self.run.models.switched)

    def _demo_plans_untried(self) -> bool:
        """The copy of an outside teacher may pass the threshold without going by the plans."""
        run = self.run
        leads = (each.teacher_leads(run.config) for each in run.learner.guidance)
        return run.config.has_outside_teacher and any(leads)

    @timing.phase("planner")
    def _fit_planners(self) -> None:
        run = self.run
        run.learner.wait()
        guess = run.switch.validation
        known = [each.follower_and_others(run.config, guess) for each in run.learner.guidance]
        lessons = run.planner.lessons(run.models, known) if run.planner else []
        with run.hardware.all_cores():
            device, steps = run.hardware.device, run.progress.sim_steps
            run.act_with(with_planners(run.models, device, lessons, steps))
        for guidance in run.learner.guidance:
            guidance.replanned(run.config)
        run.switch.refit_due = False

    def _switch(self) -> None:
        run = self.run
        self._fit_planners()
        run.switch.due, run.switch.at_step = False, run.progress.sim_steps
        log.info("Step %d: switched to generated subgoals", run.progress.sim_steps)
        run.switch.check_due = run.config.switch.check_frequency > 0 and self._checks.needed() <= 1
        run.writer.scalars({"planner/switched": 1}, run.progress.sim_steps)
        run.save()
