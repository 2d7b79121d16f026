"""The training loop, and the state that a checkpoint holds."""

import logging
import time
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import psutil
from tqdm import tqdm

from subgoal_sac import run_files, stopping, timing
from subgoal_sac.config import Job
from subgoal_sac.config.migrations import DEFAULTS_VERSION
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.errors import UserError
from subgoal_sac.seeds import Stream
from subgoal_sac.training import checkpoints, evaluation
from subgoal_sac.training.board import Board
from subgoal_sac.training.hardware import SMALL_UPDATE, Hardware
from subgoal_sac.training.judging import outside_judge
from subgoal_sac.training.learner import Learner
from subgoal_sac.training.monitor import Monitor
from subgoal_sac.training.policy import Policy
from subgoal_sac.training.practice import Practice
from subgoal_sac.training.rollouts import Episode, Rollouts
from subgoal_sac.training.switch import Switch
from subgoal_sac.training.warm_up import new_episode, warm_up

log = logging.getLogger(__name__)

MAX_ROUNDS = 10  # agent steps that the envs take between meetings with the learner
MAX_WORK = 40 * SMALL_UPDATE


@dataclass
class Progress:
    sim_steps: int = 0
    episodes: int = 0  # begun
    best_validation: float = -1.0
    scores: list[dict[str, Any]] = field(default_factory=list)  # the rows of eval.csv
    defaults: int = DEFAULTS_VERSION  # those that the run began with
    wall_s: float = 0.0  # of earlier processes
    board_sizes: dict[str, int] = field(default_factory=dict)


class Trainer:
    def __init__(
        self, job: Job, pool: EnvPool, hardware: Hardware, state: dict[str, Any] | None
    ) -> None:
        """Continues from a checkpoint's `state`, or else records, encodes and warms up."""
        self.job, self.config, self.pool, self.hardware = job, job.config, pool, hardware
        self.checkpoints = checkpoints.Checkpoints(job.folder)
        self.switch, running, judge = Switch(), {}, outside_judge(job.config, pool, hardware)
        if state is None:
            self.policy, self.learner, self.practice, episodes = warm_up(job, pool, hardware, judge)
            self.progress = Progress(sum(sum(e.sim_steps) for e in episodes), len(episodes))
        else:
            self.policy = Policy.from_state(state["policy"], job.config, hardware)
            self.learner = Learner.from_state(state["learner"], self.policy, job.seed, hardware)
            self.practice = state["practice"] and Practice.from_state(state["practice"])
            self.progress = Progress(**state["progress"])
            self.switch = Switch(**state["switch"])
            running = {env: Episode.from_state(e) for env, e in state["running"].items()}
        self.rollouts = Rollouts(pool, self.policy.senses, job.config, judge)
        self.rollouts.running = running
        self.rollouts.restore()
        self._monitor = Monitor(self.policy, job.folder, job.tasks)

    def train(self) -> None:
        progress, encoder = self.progress, self.policy.senses.encoder
        self.checkpoints.set_aside_after(progress.sim_steps)
        device = str(self.hardware.device)
        run_files.write_config(self.job, encoder.backbone.name, encoder.precision, device)
        self.board = Board(self.job.folder / "tb", progress.board_sizes, progress.sim_steps)
        with closing(self.board):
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
                    self._evaluate()
                    self.save()
                if self._finished():
                    return
                if self.switch.due:
                    self.switch.make(self.policy, self.hardware, progress.sim_steps)
                    self.board.scalars({"planner/switched": 1}, progress.sim_steps)
                    self.save()
                before = progress.sim_steps
                self.step()
                if self._check_due(before):
                    self._check()
                if self._crossed(config.log_frequency, before):
                    self._check_finite()
                    self._monitor.log(self.board, progress.sim_steps, self.learner.sac.metrics())
                if self._crossed(config.checkpoint_frequency, before):
                    self.save()
                bar.update(min(progress.sim_steps, total) - bar.n)

    def step(self) -> int:
        """A few agent steps in each env, while the last ones are learned. Returns sim steps."""
        began, progress, before = time.perf_counter(), self.progress, self.progress.sim_steps
        planned_s = timing.seconds["plan"]
        self.rollouts.begin({env: self._next_episode() for env in self.rollouts.idle_envs()})
        explore = partial(self.policy.act, explore=True)
        agent_steps, sim_steps, ended = self.rollouts.advance(explore, self._rounds())
        progress.sim_steps += sim_steps
        self.learner.publish()
        for episode in ended:
            self._monitor.note_episode(episode, self.learner.add(episode))
            if self.practice:
                self.practice.add(episode, self.policy, self._score(episode))
        if self.practice and self._crossed(self.config.practice.refit_frequency, before):
            self.practice.refit(
                self.policy, self.learner.demos, self._practising(progress.sim_steps)
            )
        if self._crossed(self.config.embedding.refit_frequency, before):
            loss = self.learner.refit(self.config.embedding.refit_updates)
            self._monitor.note({"training/embedding_loss": loss})
        self.learner.queue_updates(agent_steps, critics_only=self._practising(before))
        planning_s = timing.seconds["plan"] - planned_s
        self._monitor.note_speed(sim_steps, time.perf_counter() - began, planning_s)
        return sim_steps

    def _practising(self, sim_steps: int) -> bool:
        return self.practice is not None and sim_steps < self.config.practice.steps

    def _score(self, episode: Episode) -> float:
        """From 0 to 1: the episode's success and its progress, weighted as the reward has them."""
        weights, solved = self.config.reward, episode.solved and self.config.use_success_flag
        earned = weights.success * solved + weights.progress * self.policy.best_progress(episode)
        return earned / (weights.success + weights.progress or 1)

    def _finished(self) -> bool:
        config, progress = self.config, self.progress
        solved = progress.scores and run_files.is_solved(progress.scores[-1], config)
        return bool(solved) or progress.sim_steps >= config.num_train_steps

    def _check_due(self, before: int) -> bool:
        """Keyframes move while the robot practises, so the planner waits for that to end."""
        config, switched = self.config, self.policy.plans.generator is not None
        useful = config.stop_when_solved > 0 if switched else config.threshold_for_vgen <= 1
        due = self._crossed(config.switch.check_frequency, before) and not self._evaluation_due()
        return useful and due and not self._practising(self.progress.sim_steps)

    def _check(self) -> None:
        """A validation between evaluations, to switch or to stop without waiting for the next."""
        validation = self._validate()
        self.rollouts.restore()
        if self.policy.plans.generator is None:
            self.switch.review(validation, self.policy)
        elif validation >= self.config.stop_when_solved:
            self._evaluate(validation)
            self.save()

    def _validate(self) -> float:
        self.learner.wait()
        indices = range(self.config.num_validation_episodes * len(self.job.tasks))
        held_out = [new_episode(self.job, Stream.VALIDATION_START, index) for index in indices]
        rate = evaluation.validate(self.policy, self.pool, held_out)
        self.board.scalars({"validation/success_rate": rate}, self.progress.sim_steps)
        return rate

    def _rounds(self) -> int:
        """Dear updates get short steps, since a stop must wait for them."""
        sac, envs = self.config.learning, self.pool.size
        work = envs * sac.updates_per_step * sac.batch_size * sac.hidden_dim**2
        left = self.config.num_train_steps - self.progress.sim_steps
        return max(1, min(MAX_ROUNDS, MAX_WORK // work, left // (envs * self.config.stride)))

    def _crossed(self, frequency: int, before: int) -> bool:
        return frequency > 0 and self.progress.sim_steps // frequency > before // frequency

    def _next_episode(self) -> Episode:
        episode = new_episode(self.job, Stream.TRAINING_START, self.progress.episodes)
        episode.keep_frames = self.practice is not None
        episode.practising = self._practising(self.progress.sim_steps)
        self.switch.prepare(episode, self.policy, self.progress.sim_steps)
        self.progress.episodes += 1
        return episode

    def _evaluation_due(self) -> bool:
        steps, scores = self.progress.sim_steps, self.progress.scores
        last = scores[-1]["sim_steps"] if scores else 0
        finished = steps >= self.config.num_train_steps
        return self._crossed(self.config.eval_frequency, last) or (finished and last < steps)

    def _evaluate(self, validation: float | None = None) -> None:
        self._check_finite()
        config, progress, policy = self.config, self.progress, self.policy
        validation = self._validate() if validation is None else validation
        episodes = evaluation.evaluation_episodes(config.num_eval_episodes, len(self.job.tasks))
        score = evaluation.evaluate(policy, self.pool, episodes)
        row = asdict(score) | {"validation_success_rate": validation}
        row["base_success_rate"] = evaluation.base_success(policy, self.pool, episodes)
        self.rollouts.restore()
        row |= evaluation.success_by_task(episodes, self.job.tasks)
        filmed = episodes[: evaluation.FILMED_EPISODES]
        row["pose_error"] = self.practice and round(self.practice.pose_error(filmed, policy), 5)
        self._monitor.log_evaluation(self.board, progress.sim_steps, row, filmed)
        if validation >= progress.best_validation:
            progress.best_validation = validation
            best = {"policy": policy.state(), "sim_steps": progress.sim_steps}
            checkpoints.write(self.checkpoints.best, self.job, best)
        if self.switch.review(validation, policy):
            self.board.scalars({"planner/switched": 0}, progress.sim_steps)
        progress.scores.append({"sim_steps": progress.sim_steps, "wall_s": self._wall_s(), **row})
        summary = f"success {score.success_rate:.0%} on {score.plan_source} plans"
        log.info("Step %d: %s (validation %.0f%%)", progress.sim_steps, summary, 100 * validation)

    def _check_finite(self) -> None:
        self.learner.wait()
        if not self.learner.sac.is_finite():
            raise UserError(
                f"A loss is not finite at step {self.progress.sim_steps}. The last checkpoint is "
                "intact: lower sac.critic_lr or sac.actor_lr and pass --resume."
            )

    def _wall_s(self) -> float:
        return round(self.progress.wall_s + time.time() - psutil.Process().create_time(), 1)

    def save(self) -> None:
        self._check_finite()
        so_far = {"wall_s": self._wall_s(), "board_sizes": self.board.sizes()}
        state = {
            "policy": self.policy.state(),
            "learner": self.learner.state(),
            "practice": self.practice and self.practice.state(),
            "progress": asdict(self.progress) | so_far,
            "switch": dict(vars(self.switch)),
            "running": {env: episode.state() for env, episode in self.rollouts.running.items()},
        }
        self.checkpoints.save(self.job, state, self.progress.sim_steps)
        run_files.write_scores(self.job.folder, self.progress.scores)
