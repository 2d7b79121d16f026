"""An outside teacher's episodes of one task. They are kept on disk, so none is asked for twice.

It gets the pictures that `evaluate` would give it. Where the run's differ, its actions are taken
again in the run's own simulators.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac.config import Config, Job
from subgoal_sac.core import console, storage, tensor_files
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Demo, StepResult
from subgoal_sac.core.seeds import Stream
from subgoal_sac.core.states import from_state, to_state
from subgoal_sac.datasets.demo_actions import as_chunks
from subgoal_sac.datasets.recording import ATTEMPTS_PER_SUCCESS, SPARE_ATTEMPTS
from subgoal_sac.datasets.store import Store
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import EpisodeDriver, ExternalReward
from subgoal_sac.evaluation.chunk_driver import ChunkDriver, Rollout
from subgoal_sac.evaluation.evaluate import env_settings
from subgoal_sac.evaluation.policies.interface import ChunkPolicy
from subgoal_sac.evaluation.policies.options import Options
from subgoal_sac.evaluation.policies.samplers import ChunkNoise
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.runs import run_files
from subgoal_sac.training.setup.warm_up import new_episode

log = logging.getLogger(__name__)

HELD = 2  # agent steps after its success, with which a demo ends


class Teacher(NamedTuple):
    policy: ChunkPolicy
    weak: ChunkPolicy | None
    options: Options
    scene: Config  # the run's, as it is drawn for that policy
    names_cameras: bool  # whether the user has asked for that


class Shown(NamedTuple):
    episodes: list[Episode]
    success_rate: float  # on the evaluation starts
    demos: Path | None  # its successes, if the task has no other demos


def makes_demos(config: Config, pool: EnvPool) -> bool:
    return config.has_outside_teacher and not (config.demos.path or pool.spec.has_expert)


@dataclass
class _Repeating(EpisodeDriver):
    """Takes given simulator actions, and records their mean for each agent step."""

    taken: dict[int, Array]  # by the episode's key

    def choose(self, episode: Episode) -> Array:
        left = self._left(episode, self.config.chunk_len * self.config.action_repeat)
        unit = self._specs[episode.task].to_unit(left)
        return as_chunks(unit, self.config)[0].astype(np.float32)

    def act(self, episodes: list[Episode]) -> list[Array]:
        super().act(episodes)
        return [self._left(episode, self.config.stride) for episode in episodes]

    def transcribe(self, episode: Episode, rollout: Rollout) -> None:
        """Records a filmed rollout, as if the simulator had just reported it."""
        length, stride = len(rollout.successes), self.config.stride
        ends = [*range(0, length, stride), length]
        for start, end in zip([0, *ends], ends, strict=False):
            if end:
                self.act([episode])
            seen = [rollout.frames[end]], [rollout.states[end]], rollout.successes[start:end]
            theirs = {t - start: rollout.actions[t] for t in rollout.corrected if start <= t < end}
            step = StepResult(*seen, instruction=rollout.instruction, corrections=theirs)
            step = replace(step, terminated=rollout.terminated and end == length)
            self.observe([episode], iter([step]))

    def _left(self, episode: Episode, count: int) -> Array:
        return self.taken[episode.key].take(
            sum(episode.sim_steps) + np.arange(count), 0, mode="clip"
        )


class Lesson:
    def __init__(
        self,
        job: Job,
        task: int,
        pool: EnvPool,
        teacher: Teacher,
        external_reward: ExternalReward | None,
    ) -> None:
        self._job, self._config, self._task, self._pool = job, job.config, task, pool
        self._teacher, self._external_reward = teacher, external_reward
        own, options = pool.settings, teacher.options
        self._settings = replace(
            env_settings(teacher.scene, own.name, options), factory=own.factory
        )
        if not pool.spec.repeatable:  # It may be a real robot, of which there is only one.
            if teacher.names_cameras or options.state != "hand":
                raise UserError(
                    f"The episodes of {own.name} do not repeat, so its teacher must use the run's "
                    "own cameras and readings. Drop state, wrist and render.* from guide.options."
                )
            self._settings = own
        self._repeats = self._settings != own or options.state != "hand"
        keys = {
            "action_repeat",
            "action_execute_dim",
            "chunk_len",
            "use_hand",
            "env",
            "reward_model",
        }
        scenes = own.recorded(), self._settings.recorded(), job.config.model_dump(include=keys)
        starts = job.env_name, job.randomize_initial_state, pool.size
        who = teacher.policy.name, options.model_dump(exclude={"timeout_s"})
        name = storage.fingerprint([scenes, starts, who])
        self._folder = job.folder / run_files.TEACHERS_EPISODES / name

    def shown(self) -> Shown:
        with ExitStack() as stack:
            pool = self._pool
            if self._settings != pool.settings:
                pool = stack.enter_context(EnvPool(self._settings, pool.size, len(pool.workers)))
            episodes = self._episodes(pool)
            solved = [episode for episode in episodes if episode.solved]
            log.info("The teacher solved %d of %d episodes.", len(solved), len(episodes))
            demos = self._as_demos(solved) if makes_demos(self._config, self._pool) else None
            return Shown(episodes, self._success_rate(pool), demos)

    def _episodes(self, pool: EnvPool) -> list[Episode]:
        """Until it has as many successes as a run has demos, or those seem out of reach."""
        config, episodes, wanted = self._config, list[Episode](), self._config.demos.episodes
        budget = max(config.num_train_steps - config.num_seed_steps, 0) / len(self._job.tasks)
        with console.ProgressBar("Watching the teacher", wanted, "successes") as bar:
            while True:
                solved = sum(each.solved for each in episodes) * config.use_success_flag
                bar.update(solved - bar.done)
                enough = solved >= wanted and len(episodes) >= config.guide.episodes
                hopeless = len(episodes) >= SPARE_ATTEMPTS + ATTEMPTS_PER_SUCCESS * solved
                if enough or hopeless or sum(sum(each.sim_steps) for each in episodes) > budget:
                    return episodes
                numbers = range(len(episodes), len(episodes) + pool.size)
                states = self._kept("training", numbers, partial(self._played, pool))
                episodes += from_state(list[Episode], states)

    def _played(self, pool: EnvPool, numbers: range) -> list[dict[str, Any]]:
        indices = (number * len(self._job.tasks) + self._task for number in numbers)
        episodes = [new_episode(self._job, Stream.TEACHER_START, index) for index in indices]
        rollouts = self._run(pool, numbers, [each.start for each in episodes])
        # This pool is set to the one task, so that is its first.
        episodes = [replace(each, task=0, keep_frames=True) for each in episodes]
        taken = {e.key: np.stack(each.actions) for e, each in zip(episodes, rollouts, strict=True)}
        driver = _Repeating(self._pool, self._config, taken, external_reward=self._rewarded)
        if self._repeats:
            list(RolloutRunner(self._pool, driver).run(episodes))
        else:
            list(map(driver.transcribe, episodes, rollouts))
        return [to_state(replace(each, task=self._task)) for each in episodes]

    def _rewarded(self, episodes: list[Episode]) -> list[bool]:
        if self._external_reward:  # The copies share their lists.
            self._external_reward([replace(each, task=self._task) for each in episodes])
        return [False] * len(episodes)

    def _success_rate(self, pool: EnvPool) -> float:
        def outcomes(numbers: range) -> list[bool]:
            return [rollout.solved for rollout in self._run(pool, numbers)]

        trials = range(self._config.num_eval_episodes)
        groups = (trials[first : first + pool.size] for first in trials[:: pool.size])
        solved = (x for numbers in groups for x in self._kept("evaluation", numbers, outcomes))
        return fmean(console.track(solved, "Scoring the teacher", len(trials), "episodes"))

    def _run(self, pool: EnvPool, numbers: range, starts: Sequence[int] = ()) -> list[Rollout]:
        """Without `starts`, they are evaluation episodes, which end at their success."""
        (policy, weak, options, *_), name = self._teacher, pool.settings.name
        options = options.model_copy(update={"stop_at_success": not starts})
        filmed, given = bool(starts) and not self._repeats, starts or [0] * len(numbers)
        rollouts = [
            Rollout(name, number, 0, filmed, ChunkNoise(options.noise), given_start=start)
            for number, start in zip(numbers, given, strict=True)
        ]
        policy.meet(pool, {rollout.id: rollout.start for rollout in rollouts})
        return list(ChunkDriver(policy, weak, pool, options).run(rollouts))

    def _kept(self, kind: str, numbers: range, play: Callable[[range], list[Any]]) -> list[Any]:
        path = self._folder / f"{kind}_{numbers[0]:05d}_{numbers[-1]:05d}.pt"
        if not path.exists():
            tensor_files.save({"episodes": play(numbers)}, path)
        return tensor_files.as_arrays(tensor_files.load(path))["episodes"]

    def _as_demos(self, solved: list[Episode]) -> Path:
        if not solved:
            raise UserError(
                "The teacher has solved no episode, so there are no demos. Check it and "
                "guide.options with `subgoal-sac evaluate`, or set demos.path."
            )
        demos = Store.create(self._folder / "demos", self._pool.settings)
        for episode in solved:
            rows = slice(int(np.flatnonzero(episode.successes)[0]) + 2 + HELD)
            demos.append(
                Demo(np.stack(episode.frames[rows]), None, np.stack(episode.proprio[rows]))
            )
        return demos.folder
