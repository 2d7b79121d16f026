"""Validations and evaluations in training, and what follows from them: to switch, or to stop."""

import logging
from statistics import fmean

from subgoal_sac.core import timing
from subgoal_sac.runs import checkpoints, validations
from subgoal_sac.runs.validations import Validation
from subgoal_sac.training.evaluator import Evaluator
from subgoal_sac.training.run_state import RunState

log = logging.getLogger(__name__)


class Checks:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._evaluator = Evaluator(
            run.job, run.pool, run.learner.demos, run.collects, run.progress
        )

    def evaluate(self) -> None:
        validation = self._validate()
        self._evaluate(validation, self._confirm(validation))

    def check(self) -> None:
        """A validation between evaluations, to switch or to stop without waiting for the next."""
        run = self._run
        needed = self.needed()
        validation = self._validate(needed)
        confirmed = self._confirm(validation)
        if confirmed is not None and confirmed >= needed:
            self._evaluate(validation, confirmed)
            return
        run.return_to_training()
        self._record(validation)
        run.switch.check_due = False
        if not validation.cut_short:
            run.switch.review(validation.success_rate, run.models, run.collecting())

    def check_due(self) -> bool:
        """Never twice at one step, which would then have two scores."""
        run = self._run
        checked = [row["sim_steps"] for row in run.progress.validations[-1:]]
        return run.switch.check_due and run.progress.sim_steps not in checked

    def needed(self) -> float:
        run = self._run
        return run.switch.needed(run.models, run.collecting())

    @timing.phase("evaluation")
    def _validate(self, needed: float = 0) -> Validation:
        run = self._run
        run.check_finite()
        outcomes = self._evaluator.validate(run.models, needed)
        cut_short = len(outcomes) < run.config.num_validation_episodes * len(run.job.tasks)
        steps = run.progress.sim_steps
        result = Validation(steps, fmean(outcomes), len(outcomes), cut_short)
        run.status.validated(result, needed, None if run.models.switched else self.needed())
        return result

    @timing.phase("evaluation")
    def _confirm(self, validation: Validation) -> float | None:
        run = self._run
        earlier = len(run.progress.validations)
        confirmed = self._evaluator.confirm(run.models, validation.success_rate, earlier)
        if confirmed is not None and confirmed < run.config.stop_when_solved:
            log.info("Step %d: fresh starts do not confirm that", validation.sim_steps)
        return confirmed

    def _record(self, validation: Validation) -> None:
        """Only once nothing can cut its check short, since a resume would repeat that."""
        run = self._run
        run.progress.validations.append(validation._asdict())
        validations.write(run.job.folder, run.progress.validations)
        rate = {"validation/success_rate": validation.success_rate}
        run.writer.scalars(rate, validation.sim_steps)

    @timing.phase("evaluation")
    def _evaluate(self, result: Validation, confirmed: float | None) -> None:
        run = self._run
        progress, validation = run.progress, result.success_rate
        models = run.switch.unless_collapsed(validation, run.models)  # The score is of these.
        row, episodes = self._evaluator.evaluate(models, validation, confirmed)
        run.return_to_training()
        self._record(result)
        evidence = self._evaluator.evidence(
            models, episodes, progress.sim_steps, run.switch.at_step, progress.until_now().phases
        )
        returns = [run.learner.total_reward(episode) for episode in episodes]
        run.logger.log_evaluation(run.writer, row, episodes, returns, evidence)
        if validation >= progress.best_validation:
            progress.best_validation = validation
            best = {"policy": models.state(), "sim_steps": progress.sim_steps}
            checkpoints.write(run.checkpoints.best, run.job, best)
        run.switch.check_due = False
        run.switch.review(validation, run.models, run.collecting())
        if run.models.switched and not models.switched:
            run.writer.scalars({"planner/switched": 0}, progress.sim_steps)
        run.act_with(models)
        run.switch.refit_due &= models.switched
        wall_s = progress.until_now().wall_s
        progress.scores.append({"sim_steps": progress.sim_steps, "wall_s": wall_s, **row})
        run.status.evaluated(progress.scores[-1])
        run.save()
