"""Whether a run's reward ranks behaviours rightly, on starts that it has never seen."""

from collections import defaultdict
from dataclasses import dataclass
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
    features, last = policy.senses.features(demo.frames), len(demo.frames) - 1
    clock = policy.config.stride * np.arange(policy.config.horizon + 1)
    never = np.zeros(policy.config.horizon)
    hovers = [_score(policy, task, features[clock.clip(max=stop)], never) for stop in range(last)]
    return {
        "demo": _score(policy, task, features[clock.clip(max=last)], 1.0 * (clock[1:] >= last)),
        "hovering": max(hovers, key=lambda trial: trial.rewards.sum()),
        "backwards": _score(policy, task, features[last - clock.clip(max=last)], never),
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
    features = policy.senses.features(step.frame for step in steps)
    return _score(
        policy, task, features, np.array([s.successes for s in steps[1:]]) / config.stride
    )


def _score(policy: Policy, task: int, features: Array, success: Array) -> Trial:
    outcomes = Outcomes(np.array([len(success)]), np.ones((1, len(success))), success[None])
    labels = policy.rewards[task].label(features[None], outcomes)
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
