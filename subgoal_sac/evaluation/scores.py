"""Scores a policy on fixed starts. It draws on none of training's random streams."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
from tqdm import tqdm

from subgoal_sac.agents.policy import Policy
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.records import Array
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import AgentDriver
from subgoal_sac.evaluation.runner import RolloutRunner

FILMED_EPISODES = 4


@dataclass(frozen=True)
class Score:
    episodes: int
    success_rate: float
    final_success_rate: float
    plan_source: str
    generated_share: float
    subgoals_reached: float | None  # None without a successful episode


def evaluation_episodes(count: int, tasks: int = 1) -> list[Episode]:
    """`count` of each task, in turns. They are the same for every run and seed."""
    starts = [seeds.start(seeds.Stream.EVALUATION_START, index) for index in range(count)]
    episodes = [Episode(start, start, task) for start in starts for task in range(tasks)]
    for episode in episodes[:FILMED_EPISODES]:
        episode.keep_frames = True
    return episodes


def evaluate(policy: Policy, pool: EnvPool, episodes: list[Episode]) -> Score:
    _play(policy, pool, episodes, "Evaluating", until_solved=False)
    reached = [policy.share_passed(episode) for episode in episodes if episode.solved]
    return Score(
        episodes=len(episodes),
        success_rate=len(reached) / len(episodes),
        final_success_rate=sum(e.ends_solved for e in episodes) / len(episodes),
        plan_source=policy.plans.source,
        generated_share=sum(policy.plans.of(e).generated for e in episodes) / len(episodes),
        subgoals_reached=round(float(np.mean(reached)), 4) if reached else None,
    )


def success_by_task(episodes: list[Episode], tasks: list[str]) -> dict[str, float]:
    """Columns that only a run of several tasks has."""
    return {
        f"success_rate/{name}": float(np.mean([e.solved for e in episodes if e.task == task]))
        for task, name in enumerate(tasks)
        if len(tasks) > 1
    }


def validate(policy: Policy, pool: EnvPool, episodes: list[Episode]) -> float:
    """The success rate alone, so an episode may end at its first success."""
    _play(policy, pool, episodes, "Validating", until_solved=True)
    return sum(episode.solved for episode in episodes) / len(episodes)


def base_success(policy: Policy, pool: EnvPool, played: list[Episode]) -> float | None:
    """The success rate without SAC, from the starts and on the plans of episodes that it played."""
    if not policy.config.has_base_policy:
        return None
    episodes = [Episode(each.key, each.start, each.task, plan=each.plan) for each in played]
    driver = AgentDriver(pool, policy.obs_encoder, policy.config, policy.base_actions)
    driver.until_solved, driver.blind = True, policy.config.follows
    return fmean(episode.solved for episode in RolloutRunner(pool, driver).run(episodes))


def _play(
    policy: Policy, pool: EnvPool, episodes: list[Episode], title: str, until_solved: bool
) -> None:
    def act(running: list[Episode]) -> Array:
        """One by one, since the rounding of a product depends on its batch."""
        return np.concatenate([policy.act([episode]) for episode in running])

    driver = AgentDriver(pool, policy.obs_encoder, policy.config, act, until_solved=until_solved)
    ending = RolloutRunner(pool, driver).run(episodes)
    for _ in tqdm(ending, title, len(episodes), leave=False, unit="episode", mininterval=1):
        pass
