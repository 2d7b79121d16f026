"""Whether a run's reward ranks behaviours rightly, on starts that it has never seen."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from subgoal_sac import seeds, storage
from subgoal_sac.datasets.recording import check_expert
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.records import Array, Demo, Outcomes
from subgoal_sac.training.policy import Policy
from subgoal_sac.training.rollouts import Episode

SIDESTEP = 12  # simulator steps at full speed; some 10 cm in Meta-World


@dataclass(frozen=True)
class Trial:
    rewards: Array  # [time]
    learned: Array  # [time] the same, without the success flag's term
    solved: bool


def run_trials(policy: Policy, task: int, pool: EnvPool, count: int) -> dict[str, list[Trial]]:
    """Each behaviour once from each of `count` starts that the expert solves."""
    trials: dict[str, list[Trial]] = defaultdict(list)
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


def _recut(policy: Policy, task: int, demo: Demo) -> dict[str, Trial]:
    """Behaviours cut from the demo's own frames. Each holds its last frame to the time limit."""
    assert demo.low_dim is not None  # it begins with the robot's own readings
    whole, last = _observed(policy, task, demo.frames, demo.low_dim), len(demo.frames) - 1
    policy.plans.of(whole)
    clock = policy.config.stride * np.arange(policy.config.horizon + 1)
    never = np.zeros(policy.config.horizon)

    def cut(times: Array, success: Array = never) -> Trial:
        features, hand = ([part[time] for time in times] for part in (whole.features, whole.hand))
        return _score(policy, replace(whole, features=features, hand=hand), success)

    hovers = [cut(clock.clip(max=stop)) for stop in range(last)]
    return {
        "demo": cut(clock.clip(max=last), 1.0 * (clock[1:] >= last)),
        "hovering": max(hovers, key=lambda trial: trial.rewards.sum()),
        "backwards": cut(last - clock.clip(max=last)),
    }


def _act(policy: Policy, task: int, pool: EnvPool, demo: Demo, start: int) -> dict[str, Trial]:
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
    return {name: _play(policy, task, pool, start, script) for name, script in scripts.items()}


def _play(policy: Policy, task: int, pool: EnvPool, start: int, script: Array) -> Trial:
    config = policy.config
    actions = np.zeros((config.horizon * config.stride, script.shape[1]), np.float32)
    actions[:, -1] = script[-1, -1]  # after its script, the hand rests and keeps its grip
    actions[: len(script)] = script[: len(actions)]
    steps = list(pool.stream("reset", {0: (start,)}))
    for chunk in np.split(actions, config.horizon):
        steps.extend(pool.stream("advance", {0: (chunk,)}))
    frames, hands = np.stack([step.frame for step in steps]), np.stack([s.hand for s in steps])
    success = np.array([step.successes for step in steps[1:]]) / config.stride
    return _score(policy, _observed(policy, task, frames, hands), success)


def _observed(policy: Policy, task: int, frames: Array, readings: Array) -> Episode:
    features = list(policy.senses.features(frames))
    hand = list(policy.senses.scale_hand(readings[:, : policy.hand_dim]))
    return Episode(0, 0, task, frames=[frames[0]], features=features, hand=hand)


def _score(policy: Policy, episode: Episode, success: Array) -> Trial:
    outcomes = Outcomes(np.array([len(success)]), np.ones((1, len(success))), success[None])
    features, hands = np.array([episode.features]), np.array([episode.hand])
    labels = policy.rewards[episode.task].label(
        features, outcomes, policy.tracker([episode]), hands
    )
    learned = labels.rewards - labels.terms.get("success", 0)
    return Trial(labels.rewards[0], learned[0], bool(success.any()))


def judge(trials: dict[str, list[Trial]]) -> dict[str, Any]:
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


def plot(path: Path, trials: dict[str, list[Trial]], stride: int) -> None:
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
