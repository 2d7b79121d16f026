"""One step and one 112 px frame of a robosuite or LIBERO task: stock, and ours, on one core."""

import time
from collections.abc import Callable
from contextlib import closing
from statistics import fmean
from typing import Any

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core import tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.envs.adapters import libero, robosuite
from subgoal_sac.envs.simulator import build

ACTIONS = np.random.default_rng(0).uniform(-1, 1, (30, 7))


def compare_steps(task: str, rounds: int) -> dict[str, float]:
    settings = Config().env_settings(tasks.canonical_name(task))
    size = settings.image_size
    camera = {"camera_names": settings.cameras, "camera_heights": size, "camera_widths": size}
    if tasks.family(task) == tasks.LIBERO:
        stock = libero.stock_env(task, **camera)
    else:
        stock = robosuite.stock_env(settings, **camera)
    stock_ms, our_ms = [], []
    with closing(stock), closing(build(settings)) as ours:
        for start in range(rounds):
            stock.reset()
            stock_ms.append(_ms_per_step(stock.step))
            ours.reset(start)
            our_ms.append(_ms_per_step(lambda a: (ours.step(a), ours.render(settings.camera))))
    theirs, own = fmean(stock_ms), fmean(our_ms)
    return {
        "stock_ms": round(theirs, 1),
        "our_ms": round(own, 1),
        "speedup": round(theirs / own, 1),
    }


def _ms_per_step(step: Callable[[Array], Any]) -> float:
    began = time.perf_counter()
    for action in ACTIONS:
        step(action)
    return 1e3 * (time.perf_counter() - began) / len(ACTIONS)
