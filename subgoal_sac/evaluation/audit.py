"""Whether a run's reward ranks behaviours rightly, on starts that it has never seen."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from subgoal_sac.agents.policy import Policy
from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.records import Array, Demo, Outcomes
from subgoal_sac.datasets.recording import check_expert
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import AgentDriver
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.utils import storage

SIDESTEP = 12  # simulator steps at full speed; some 10 cm in Meta-World


@dataclass(frozen=True)
class Scored:
    rewards: Array  # [time]
    learned: Array  # [time] the same, without the success flag's term
    solved: bool


def run_trials(policy: Policy, task: int, pool: EnvPool, count: int) -> dict[str, list[Scored]]:
    """Each behaviour once from each of `count` starts that the expert solves."""
    trials: dict[str, list[Scored]] = defaultdict(list)
    attempts = 0
    with tqdm(desc="Auditing", total=count, unit="start") as bar:
        while (done := len(trials["demo"])) < count:
            check_expert(pool, done, attempts)
            start = seeds.start(seeds.Stream.AUDIT_START, attempts)
            attempts += 1
            (demo,) = pool.demonstrate([start])
            if demo is not None:
                for name, trial in (
                    _recut(policy, task, demo) | _act(policy, task, pool, demo, start)
                ).items():
                    trials[name].append(trial)
                bar.update()
    return dict(trials)


def _recut(policy: Policy, task: int, demo: Demo) -> dict[str, Scored]:
    """Behaviours cut from the demo's own frames. Each holds its last frame to the time limit."""
    assert demo.low_dim is not None  # it begins with the robot's own readings
    whole, last = _observed(policy, task, demo.frames, demo.low_dim), len(demo.frames) - 1
    policy.plans.of(whole)
    clock = policy.config.stride * np.arange(policy.config.horizon + 1)
    never = np.zeros(policy.config.horizon)

    def cut(times: Array, success: Array = never) -> Scored:
        features, proprio = (
            [part[time] for time in times] for part in (whole.features, whole.proprio)
        )
        return _score(policy, replace(whole, features=features, proprio=proprio), success)

    hovers = [cut(clock.clip(max=stop)) for stop in range(last)]
    return {
        "demo": cut(clock.clip(max=last), 1.0 * (clock[1:] >= last)),
        "hovering": max(hovers, key=lambda trial: trial.rewards.sum()),
        "backwards": cut(last - clock.clip(max=last)),
    }


def _act(policy: Policy, task: int, pool: EnvPool, demo: Demo, start: int) -> dict[str, Scored]:
    """Behaviours that are run in the simulator, from the demo's start."""
    assert demo.actions is not None
    config, width = policy.config, demo.actions.shape[1]
    rng = seeds.generator(seeds.Stream.AUDIT_START, start)
    heading = np.arctan2(*demo.actions[:, 1::-1].sum(axis=0))
    sidestep = np.zeros((SIDESTEP, width))
    sidestep[:, :2] = -np.sin(heading), np.cos(heading)
    open_gripper = demo.actions.copy()
    open_gripper[:, -1] = -1
    scripts = {
        "idle": np.zeros((1, width)),
        "random": rng.uniform(-1, 1, (config.horizon, width)).repeat(config.stride, axis=0),
        "beside": np.concatenate([sidestep, demo.actions]),
        "open_gripper": open_gripper,
    }
    episodes = [Episode(key, start) for key in range(len(scripts))]
    driver = _ScriptDriver(
        policy, pool, [_to_time_limit(each, config) for each in scripts.values()]
    )
    list(RolloutRunner(pool, driver).run(episodes))
    return {
        name: _score(
            policy, replace(episode, task=task), np.array(episode.successes) / config.stride
        )
        for name, episode in zip(scripts, episodes, strict=True)
    }


def _to_time_limit(script: Array, config: Config) -> Array:
    """`[agent steps, simulator steps, action]`. After its script, the arm rests and grips on."""
    actions = np.zeros((config.horizon * config.stride, script.shape[1]), np.float32)
    actions[:, -1] = script[-1, -1]
    actions[: len(script)] = script[: len(actions)]
    return actions.reshape(config.horizon, config.stride, -1)


class _ScriptDriver(AgentDriver):
    """Plays the script that an episode's key names, in place of the policy's choices."""

    def __init__(self, policy: Policy, pool: EnvPool, scripts: list[Array]) -> None:
        super().__init__(pool, policy.obs_encoder, policy.config, policy.act)
        self._scripts = scripts

    def act(self, episodes: list[Episode]) -> list[Array]:
        return [self._scripts[episode.key][len(episode.sim_steps)] for episode in episodes]


def _observed(policy: Policy, task: int, frames: Array, readings: Array) -> Episode:
    features = list(policy.obs_encoder.features(frames))
    proprio = list(policy.obs_encoder.scale_proprio(readings[:, : policy.proprio_dim]))
    return Episode(0, 0, task, frames=[frames[0]], features=features, proprio=proprio)


def _score(policy: Policy, episode: Episode, success: Array) -> Scored:
    outcomes = Outcomes(np.array([len(success)]), np.ones((1, len(success))), success[None])
    features, proprio = np.array([episode.features]), np.array([episode.proprio])
    labels = policy.rewards[episode.task].label(
        features, outcomes, policy.tracker([episode]), proprio
    )
    learned = labels.rewards - labels.terms.get("success", 0)
    return Scored(labels.rewards[0], learned[0], bool(success.any()))


def verdict(trials: dict[str, list[Scored]]) -> dict[str, Any]:
    """A behaviour that happens to solve the task deserves its reward, so is not held against it."""
    demos, behaviours, faults = trials["demo"], {}, []
    for name, tried in trials.items():
        behaviours[name] = {
            "return": round(fmean(trial.rewards.sum() for trial in tried), 2),
            "learned_return": round(fmean(trial.learned.sum() for trial in tried), 2),
            "success_rate": fmean(trial.solved for trial in tried),
        }
        failed = [
            (demo, trial) for demo, trial in zip(demos, tried, strict=True) if not trial.solved
        ]
        if name == "hovering":  # it looks like a demo, so only the success flag can tell
            wrong = any(trial.rewards.sum() >= demo.rewards.sum() for demo, trial in failed)
        else:
            gaps = [demo.learned.sum() - trial.learned.sum() for demo, trial in failed]
            wrong = bool(gaps) and fmean(gaps) <= 0
        if wrong:
            faults.append(name)
    return {
        "passed": not faults,
        "faults": faults,
        "episodes": len(demos),
        "behaviours": behaviours,
    }


def plot(path: Path, trials: dict[str, list[Scored]], stride: int) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    curves, totals = figure.subplots(1, 2)
    for name, tried in trials.items():
        learned = np.mean([trial.learned for trial in tried], axis=0)
        (line,) = curves.plot(stride * np.arange(1, len(learned) + 1), learned, label=name)
        returns = [trial.rewards.sum() for trial in tried]
        totals.scatter(returns, [name] * len(tried), color=line.get_color(), alpha=0.6)
    curves.set(xlabel="Simulator step", ylabel="Mean reward, without the success flag")
    figure.legend(loc="outside upper center", ncols=len(trials))
    totals.set(xlabel="Return of each episode")
    totals.invert_yaxis()
    with storage.replacing(path) as file:
        figure.savefig(file, format="png")
