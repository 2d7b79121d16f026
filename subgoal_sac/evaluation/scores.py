"""Scores a policy on fixed starts. It draws on none of training's random streams."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter, methodcaller
from statistics import fmean

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core import console, seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import AgentDriver
from subgoal_sac.evaluation.plan_use import plan_summary
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.models.learned import Models
from subgoal_sac.models.wiring import build_agent

log = logging.getLogger(__name__)

FILMED_EPISODES = 4  # the first ones
EXAMPLES = 2  # successes of each task, and as many failures
FLAGGED = attrgetter("solved")


@dataclass(frozen=True)
class Score:
    episodes: int
    success_rate: float
    final_success_rate: float | None  # None if episodes ended at their first success
    plan_source: str  # video if any generated plan was followed, and otherwise demo
    generated_share: float
    refused_share: float  # of the plans, which the guard replaced by a demo's
    replans: float  # in an episode
    subgoals_reached: float  # the mean share, over all episodes


def score(episode: Episode, config: Config) -> float:
    """A half for a success, and a half if that lasts.

    Short plans give a reward too rough to learn the task from, so on those a teacher must pull even
    if it only comes near. There, progress counts too.
    """
    solved = episode.is_success(config.use_success_flag)
    flagged = (solved + (episode.ends_solved if config.use_success_flag else solved)) / 2
    if episode.corrected or not any(plan.waypoints.expires for plan in episode.plans):
        return flagged
    return max(flagged, *(step.tracking.progress for step in episode.steps))


def evaluation_episodes(count: int, tasks: int = 1) -> list[Episode]:
    """`count` of each task, in turns. They are the same for every run and seed."""
    starts = [seeds.start(seeds.Stream.EVALUATION_START, index) for index in range(count)]
    return [Episode(start, start, task, True) for start in starts for task in range(tasks)]


def evaluate(models: Models, pool: EnvPool, episodes: list[Episode]) -> Score:
    quick = models.config.quick_evaluation
    until = FLAGGED if quick else None
    kinds: Counter[tuple[int, bool]] = Counter()
    for episode in _shown(play(models, pool, episodes, until), "Evaluating", len(episodes)):
        kinds[kind := (episode.task, episode.solved)] += 1
        if kinds[kind] > EXAMPLES and not any(episode is e for e in episodes[:FILMED_EPISODES]):
            episode.drop_frames()
    solved = [episode for episode in episodes if episode.solved]
    warn_of_solved_starts(episode.steps_to_success for episode in solved)
    return Score(
        episodes=len(episodes),
        success_rate=len(solved) / len(episodes),
        final_success_rate=None if quick else sum(e.ends_solved for e in episodes) / len(episodes),
        subgoals_reached=round(fmean(e.share_passed for e in episodes), 4),
        **plan_summary([episode.plan_use() for episode in episodes]),
    )


def warn_of_solved_starts(steps_to_success: Iterable[int]) -> None:
    """A Gymnasium env draws those again, but a benchmark's starts are part of its protocol."""
    if count := sum(steps == 1 for steps in steps_to_success):
        log.warning("%d starts were already solved at their first step. They count.", count)


def examples(episodes: list[Episode]) -> list[Episode]:
    """A few failures and successes, of those whose frames `evaluate` has kept."""
    kept = [episode for episode in episodes if episode.keep_frames]
    return [
        e for solved in (False, True) for e in [e for e in kept if e.solved == solved][:EXAMPLES]
    ]


def success_by_task(episodes: list[Episode], tasks: list[str]) -> dict[str, float]:
    """Columns that only a run of several tasks has."""
    return {
        f"success_rate/{name}": float(np.mean([e.solved for e in episodes if e.task == task]))
        for task, name in enumerate(tasks)
        if len(tasks) > 1
    }


def validate(
    models: Models, pool: EnvPool, episodes: list[Episode], needed: float = 0
) -> list[bool]:
    """Only whether each is solved, so an episode ends at its first success.

    Once a success rate of `needed` is out of reach, it gives those that have ended.
    """
    outcomes, solved = [], methodcaller("is_success", models.config.use_success_flag)
    for episode in _shown(play(models, pool, episodes, solved), "Validating", len(episodes)):
        outcomes.append(solved(episode))
        if (len(episodes) - outcomes.count(False)) / len(episodes) < needed:
            break
    return outcomes


def first_success(models: Models, pool: EnvPool) -> float:
    """The success rate alone, on the evaluation starts."""
    starts = evaluation_episodes(models.config.num_eval_episodes, len(models.tasks))
    episodes = [replace(each, keep_frames=False) for each in starts]
    return fmean(episode.solved for episode in play(models, pool, episodes, FLAGGED))


def play(
    models: Models, pool: EnvPool, episodes: list[Episode], until: Callable[[Episode], bool] | None
) -> Iterator[Episode]:
    driver = AgentDriver(pool, models.config, build_agent(models), until=until)
    return RolloutRunner(pool, driver).run(episodes)


def _shown(ending: Iterator[Episode], title: str, count: int) -> Iterable[Episode]:
    return console.track(ending, title, count, "episodes", transient=True)
