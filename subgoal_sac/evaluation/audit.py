"""Whether a run's reward ranks behaviours rightly."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from subgoal_sac.core import storage
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.images import resize
from subgoal_sac.core.records import pad
from subgoal_sac.evaluation.audit_trials import ENDINGS, Scored

COMPARED_SIDE = 16  # at this size and in grey, compression's noise averages out
SAME_PIXEL = 20  # of 255
LUMA = np.array([0.299, 0.587, 0.114])


def is_among(frames: Array, clips: Array) -> bool:
    """Whether a demo shows all keyframes of one of `clips`, as a copy of that demo would."""

    def small(pictures: Array) -> Array:
        return resize(np.asarray(pictures), COMPARED_SIDE, COMPARED_SIDE) @ LUMA

    own = small(frames)
    return any(
        all(np.abs(own - key).max(axis=(1, 2)).min() <= SAME_PIXEL for key in small(clip))
        for clip in clips
    )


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
        elif name == "stopping_short":
            pairs = zip(trials["finishing"], tried, strict=True)
            wrong = any(short.rewards.sum() >= done.rewards.sum() for done, short in pairs)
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
        if name in ENDINGS:
            continue
        longest = max(len(trial.learned) for trial in tried)
        learned = np.mean([pad(trial.learned, longest) for trial in tried], axis=0)
        (line,) = curves.plot(stride * np.arange(1, len(learned) + 1), learned, label=name)
        returns = [trial.rewards.sum() for trial in tried]
        totals.scatter(returns, [name] * len(tried), color=line.get_color(), alpha=0.6)
    curves.set(xlabel="Simulator step", ylabel="Mean reward, without the success flag")
    figure.legend(loc="outside upper center", ncols=len(trials))
    totals.set(xlabel="Return of each episode")
    totals.invert_yaxis()
    with storage.replacing(path) as file:
        figure.savefig(file, format="png")
