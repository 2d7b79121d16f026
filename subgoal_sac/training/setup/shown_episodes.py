"""Episodes that are shown once, at the start: an outside teacher's, or demos with their actions.

They go into replay, and the actor is distilled from them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from subgoal_sac.agent import Agent
from subgoal_sac.agents.distillation import imitate
from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.plans import Moment, State
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.datasets.demo_actions import as_chunks, checked_actions
from subgoal_sac.datasets.demo_sets import DemoSet
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import ExternalReward
from subgoal_sac.evaluation.scores import score
from subgoal_sac.models.learned import Models
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.robots.dynamics import as_moves
from subgoal_sac.training.learner import Learner
from subgoal_sac.training.planner_trainer import PlannerTrainer

FEWEST_SUCCESSES = 4  # With fewer, a teacher's failures are copied too.


def tracked(episode: Episode, agent: Agent) -> tuple[Episode, list[State]]:
    """An episode that was played without the agent, as that would have seen it."""
    seen, states = replace(episode, plans=[], steps=[]), []
    pairs = zip(episode.frames, episode.proprio, strict=True)
    moments = [Moment(*pair, episode.task, None, episode.instruction) for pair in pairs]
    for obs in agent.encode_video(moments):
        states.append(agent.observe(seen.latest, obs, seen.task, seen.key))
        seen.add_state(states[-1])
    return replace(seen, taught=[agent.teach(state) for state in states[:-1]]), states


def of_demos(
    sets: Sequence[DemoSet],
    pools: Sequence[EnvPool],
    own: Sequence[Episode],
    config: Config,
    external_reward: ExternalReward | None,
) -> list[Episode]:
    tasks = enumerate(zip(sets, pools, strict=True))
    episodes = [e for task, (x, pool) in tasks for e in _of_demos(x, task, pool.spec, own, config)]
    for episode in episodes:
        for length in range(2, len(episode.frames) + 1):
            if external_reward:  # The copy shares its lists.
                external_reward([replace(episode, frames=episode.frames[:length])])
    return episodes


def _of_demos(
    demos: DemoSet, task: int, spec: EnvSpec, own: Sequence[Episode], config: Config
) -> Iterator[Episode]:
    """One from each of a demo's first frames, so that all of its frames are used.

    A demo has no readings, so each step gets those of a random step of the robot's `own` episodes.
    The actor then learns to go by the picture.
    """
    readings = np.concatenate([episode.proprio for episode in own])
    for number, (demo, times) in enumerate(demos.moving("Cloning demos")):
        # After a pause comes the action that ends it.
        chunks = as_chunks(checked_actions(demo, spec), config)[times[1:] - 1].astype(np.float32)
        for first in range(min(config.stride, len(chunks))):
            rows = np.arange(first, len(chunks), config.stride)
            key = seeds.start(seeds.Stream.DEMO_START, number, first)
            rng = seeds.generator(seeds.Stream.DISTILLATION, key)
            # Replay holds no more than the time limit, which a slow demo may pass.
            for part in np.array_split(rows, -(-len(rows) // config.horizon)):
                end = min(part[-1] + config.stride, len(chunks))
                yield Episode(
                    *(key, key, task),
                    frames=list(demo.frames[times[np.r_[part, end]]]),
                    proprio=[own[0].proprio[0], *rng.choice(readings, len(part))],
                    actions=list(chunks[part]),
                    sim_steps=[config.stride] * len(part),
                    successes=((part == rows[-1]) * config.stride).tolist(),
                    corrections=[0] * len(part),
                )


def learn(
    episodes: Sequence[Episode],
    models: Models,
    learner: Learner,
    planner: PlannerTrainer | None,
    rng: np.random.Generator,
) -> None:
    """The reward must have been fitted, since the actor's input depends on it."""
    config, agent = models.config, build_agent(models)
    seen = [tracked(episode, agent)[0] for episode in episodes]
    for episode in seen:
        learner.add(episode)
        if planner:
            planner.remember(episode, models)
    for task, guidance in enumerate(learner.guidance if config.has_outside_teacher else []):
        guidance.shown = fmean(score(each, config) for each in seen if each.task == task)
    _distil(models, seen, rng)
    learner.begin_again()


def _distil(models: Models, episodes: Sequence[Episode], rng: np.random.Generator) -> None:
    """Fits the actor in place. Noise on the features keeps it from knowing frames by heart."""
    config, sizes, copied = models.config, models.sizes, list(episodes)
    for task in range(len(models.tasks)) if config.has_outside_teacher else ():
        solved = [
            each
            for each in episodes
            if each.task == task and each.is_success(config.use_success_flag)
        ]
        if len(solved) >= FEWEST_SUCCESSES:
            copied = [each for each in copied if each.task != task] + solved
    inputs = np.stack([step.inputs for episode in copied for step in episode.steps[:-1]])
    actions = np.concatenate([episode.actions for episode in copied])
    noise = np.zeros(sizes.inputs, np.float32)
    noise[sizes.feature_columns] = config.guide.input_noise
    moves = as_moves(models.robot.dynamics, sizes.seen(inputs)["proprio"], actions)
    imitate(models.actor, inputs, moves, config, rng, noise)
