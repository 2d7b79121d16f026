"""The training loop, and the state that a checkpoint holds."""

import logging
import time
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from tqdm import tqdm

from subgoal_sac.agents.policy import Policy
from subgoal_sac.config import Job
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.seeds import Stream
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import scores
from subgoal_sac.evaluation.agent_driver import AgentDriver
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.runs import checkpoints, run_files
from subgoal_sac.runs.event_writer import EventWriter
from subgoal_sac.training.external_reward import external_reward
from subgoal_sac.training.learner import Learner
from subgoal_sac.training.logger import Logger
from subgoal_sac.training.practice import Practice
from subgoal_sac.training.setup import new_episode, warm_up
from subgoal_sac.training.switch import Switch
from subgoal_sac.utils import stopping, timing
from subgoal_sac.utils.hardware import SMALL_UPDATE, Hardware
from subgoal_sac.utils.tensor_files import as_arrays

log = logging.getLogger(__name__)

MAX_ROUNDS = 10  # agent steps that the envs take between meetings with the learner
MAX_WORK = 40 * SMALL_UPDATE


@dataclass
class Progress:
    sim_steps: int = 0
    episodes: int = 0  # begun
    best_validation: float = -1.0
    scores: list[dict[str, Any]] = field(default_factory=list)  # the rows of eval.csv
    wall_s: float = 0.0  # of earlier processes
    board_sizes: dict[str, int] = field(default_factory=dict)  # of TensorBoard's files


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
        self._began = timing.command_began()
        self.checkpoints = checkpoints.Checkpoints(job.folder)
        self.switch, running, external = Switch(), {}, external_reward(job.config, pool, hardware)
        if state is None:
            self.policy, self.learner, self.practice, warm = warm_up(job, pool, hardware, external)
            self.progress = Progress(sum(sum(e.sim_steps) for e in warm), len(warm))
        else:
            self.policy = Policy.from_state(state["policy"], job.config, hardware)
            self.learner = Learner.from_state(state["learner"], self.policy, job.seed, hardware)
            self.practice = state["practice"] and Practice.from_state(state["practice"])
            self.progress = Progress(**state["progress"])
            self.switch = Switch(**state["switch"])
            running = {env: Episode.from_state(e) for env, e in as_arrays(state["running"]).items()}
        explore = partial(self.policy.act, explore=True)
        self._driver = AgentDriver(pool, self.policy.obs_encoder, job.config, explore, external)
        self.runner = RolloutRunner(pool, self._driver)
        self.runner.running = running
        self._restore_simulators()
        self._logger = Logger(self.policy, job.folder, job.tasks)

    def train(self) -> None:
        progress, encoder = self.progress, self.policy.obs_encoder.encoder
        self.checkpoints.set_aside_after(progress.sim_steps)
        device = str(self.hardware.device)
        run_files.write_config(self.job, encoder.backbone.name, encoder.precision, device)
        self.writer = EventWriter(self.job.folder / "tb", progress.board_sizes, progress.sim_steps)
        with closing(self.writer):
            with stopping.deferred():
                self.save()
            if not self._finished():
                self.learner.accelerate()  # long, but all is saved, so a signal may cut it short
            with stopping.deferred():
                try:
                    self._loop()
                except stopping.Stopped:
                    self.save()
                    log.info("Saved at step %d. Pass --resume to go on.", progress.sim_steps)
                    raise

    def _loop(self) -> None:
        config, progress = self.config, self.progress
        total, done = config.num_train_steps, progress.sim_steps
        with tqdm(desc="Training", total=total, initial=done, unit="step", mininterval=2) as bar:
            while True:
                stopping.check()
                if self._evaluation_due():
                    self._evaluate(self._validate())
                elif self.switch.check_due:
                    self._check()
                if self._finished():
                    return
                if self.switch.due:
                    self.switch.make(self.policy, self.hardware, progress.sim_steps)
                    self.writer.scalars({"planner/switched": 1}, progress.sim_steps)
                    self.save()
                before = progress.sim_steps
                self.step()
                if self._crossed(config.log_frequency, before):
                    self._check_finite()
                    self._logger.log(self.writer, progress.sim_steps, self.learner.sac.metrics())
                if self._crossed(config.checkpoint_frequency, before):
                    self.save()
                bar.update(min(progress.sim_steps, total) - bar.n)

    def step(self) -> int:
        """One rollout segment, while SAC learns from the last. Returns its simulator steps."""
        config, progress, before = self.config, self.progress, self.progress.sim_steps
        began, planned_s = time.perf_counter(), timing.seconds["plan"]

        # Follow a plan made for each start, with SAC's residual on top.
        self.runner.begin({env: self._next_episode() for env in self.runner.idle_envs()})
        agent_steps, sim_steps, ended = self.runner.advance(self._rounds())
        progress.sim_steps += sim_steps
        self.learner.publish()

        # Reward the ended episodes for their progress along those plans.
        for episode in ended:
            self._logger.note_episode(episode, self.learner.add(episode))
            if self.practice:
                self.practice.add(episode, self.policy)

        # Label the demos again, improve the plans, and refit the reward.
        if self.practice and self._crossed(config.practice.refit_frequency, before):
            self.practice.refit(self.policy, self.learner.demos, self._practising())
        if self._crossed(config.embedding.refit_frequency, before):
            loss = self.learner.refit(config.embedding.refit_updates)
            self._logger.note({"training/embedding_loss": loss})

        # Update SAC. Its actor waits until the base policy has settled.
        self.learner.queue_updates(agent_steps, critics_only=self._practising(before))
        checks = self._crossed(config.switch.check_frequency, before) and not self._practising()
        self.switch.check_due = checks and self.switch.worth_checking(self.policy)
        planning_s = timing.seconds["plan"] - planned_s
        self._logger.note_speed(sim_steps, time.perf_counter() - began, planning_s)
        return sim_steps

    def _next_episode(self) -> Episode:
        episode = new_episode(self.job, Stream.TRAINING_START, self.progress.episodes)
        episode.keep_frames = self.practice is not None and self.practice.labelling
        episode.practising = self._practising()
        self.switch.prepare(episode, self.policy, self.progress.sim_steps)
        self.progress.episodes += 1
        return episode

    def _practising(self, sim_steps: int | None = None) -> bool:
        steps = self.progress.sim_steps if sim_steps is None else sim_steps
        return self.practice is not None and steps < self.config.practice.steps

    def _rounds(self) -> int:
        """Expensive updates get short segments, since a stop must wait for them."""
        sac, envs = self.config.sac, self.pool.size
        work = envs * sac.updates_per_step * sac.batch_size * sac.hidden_dim**2
        left = self.config.num_train_steps - self.progress.sim_steps
        return max(1, min(MAX_ROUNDS, MAX_WORK // work, left // (envs * self.config.stride)))

    def _crossed(self, frequency: int, before: int) -> bool:
        return frequency > 0 and self.progress.sim_steps // frequency > before // frequency

    def _finished(self) -> bool:
        rows, config = self.progress.scores, self.config
        solved = bool(rows) and run_files.is_solved(rows[-1], config)
        return solved or self.progress.sim_steps >= config.num_train_steps

    def _evaluation_due(self) -> bool:
        steps, rows = self.progress.sim_steps, self.progress.scores
        last = rows[-1]["sim_steps"] if rows else 0
        finished = steps >= self.config.num_train_steps
        return self._crossed(self.config.eval_frequency, last) or (finished and last < steps)

    def _validate(self) -> float:
        self._check_finite()
        indices = range(self.config.num_validation_episodes * len(self.job.tasks))
        held_out = [new_episode(self.job, Stream.VALIDATION_START, index) for index in indices]
        return scores.validate(self.policy, self.pool, held_out)

    def _check(self) -> None:
        """A validation between evaluations, to switch or to stop without waiting for the next."""
        validation, switched = self._validate(), self.policy.plans.generator is not None
        if switched and validation >= self.config.stop_when_solved:
            self._evaluate(validation)
            return
        self._restore_simulators()
        self.writer.scalars({"validation/success_rate": validation}, self.progress.sim_steps)
        self.switch.check_due = False
        if not switched:
            self.switch.review(validation, self.policy)

    def _evaluate(self, validation: float) -> None:
        progress, policy, tasks = self.progress, self.policy, self.job.tasks
        episodes = scores.evaluation_episodes(self.config.num_eval_episodes, len(tasks))
        score = scores.evaluate(policy, self.pool, episodes)
        filmed = episodes[: scores.FILMED_EPISODES]
        row = asdict(score) | scores.success_by_task(episodes, tasks)
        row["validation_success_rate"] = validation
        row["base_success_rate"] = scores.base_success(policy, self.pool, episodes)
        row["pose_error"] = self.practice and round(self.practice.pose_error(filmed, policy), 5)
        self._restore_simulators()
        self.writer.scalars({"validation/success_rate": validation}, progress.sim_steps)
        self._logger.log_evaluation(self.writer, progress.sim_steps, row, filmed)
        if validation >= progress.best_validation:
            progress.best_validation = validation
            best = {"policy": policy.state(), "sim_steps": progress.sim_steps}
            checkpoints.write(self.checkpoints.best, self.job, best)
        self.switch.check_due = False
        if self.switch.review(validation, policy):
            self.writer.scalars({"planner/switched": 0}, progress.sim_steps)
        progress.scores.append({"sim_steps": progress.sim_steps, "wall_s": self._wall_s(), **row})
        summary = f"success {score.success_rate:.0%} on {score.plan_source} plans"
        log.info("Step %d: %s (validation %.0f%%)", progress.sim_steps, summary, 100 * validation)
        self.save()

    def _restore_simulators(self) -> None:
        self.runner.restore([self._driver.history(e) for e in self.runner.running.values()])

    def _check_finite(self) -> None:
        self.learner.wait()
        if not self.learner.sac.is_finite():
            raise UserError(
                f"A loss is not finite at step {self.progress.sim_steps}. The last checkpoint is "
                "intact: lower sac.critic_lr or sac.actor_lr and pass --resume."
            )

    def _wall_s(self) -> float:
        return round(self.progress.wall_s + time.time() - self._began, 1)

    def save(self) -> None:
        self._check_finite()
        so_far = {"wall_s": self._wall_s(), "board_sizes": self.writer.sizes()}
        state = {
            "policy": self.policy.state(),
            "learner": self.learner.state(),
            "practice": self.practice and self.practice.state(),
            "progress": asdict(self.progress) | so_far,
            "switch": dict(vars(self.switch)),
            "running": {env: episode.state() for env, episode in self.runner.running.items()},
        }
        self.checkpoints.save(self.job, state, self.progress.sim_steps)
        run_files.write_scores(self.job.folder, self.progress.scores)
