"""Evaluates a LIBERO suite with chunks of 8 and stock pictures, skipping renders and not.

python benchmarks/skip_renders.py [--env_name=libero_goal]
"""

import json
import time
from typing import Any

import numpy as np
from absl import app, flags

from subgoal_sac.api import evaluate
from subgoal_sac.core.arrays import Array

ENV_NAME = flags.DEFINE_string("env_name", "libero_goal", "Suites or tasks.")
STEPS = flags.DEFINE_integer("steps", 0, "The time limit; 0 takes the suite's.", 0)
CHUNK = 8


def measure(skip: bool) -> tuple[dict[str, float], Any]:
    calls: dict[str, list[tuple[float, Array, Array]]] = {}

    def correlated_noise(batch: dict[str, Any]) -> Array:
        (name,), (seed,) = batch["episode_id"], batch["seed"]
        seen = batch["state"], batch["images"]["agentview"]
        calls.setdefault(name, []).append((time.perf_counter(), *seen))
        return np.tile(np.random.default_rng(seed).uniform(-0.5, 0.5, 7), (1, CHUNK, 1))

    began, config = time.perf_counter(), {"episode_length": STEPS.value}
    options: dict[str, Any] = {"episodes": 1, "state": "low_dim", "skip_renders": skip}
    result = evaluate(correlated_noise, ENV_NAME.value, config=config, **options)
    seconds = {
        "whole_s": round(time.perf_counter() - began, 1),
        "stepping_s": round(sum(rows[-1][0] - rows[0][0] for rows in calls.values()), 1),
    }
    seen = {name: [(a.tobytes(), b.tobytes()) for _, a, b in rows] for name, rows in calls.items()}
    return seconds, (result, seen)


def main(_: list[str]) -> None:
    (skipping, ours), (drawing, theirs) = measure(skip=True), measure(skip=False)
    speedups = {key: round(drawing[key] / skipping[key], 1) for key in skipping}
    report = {"skipping": skipping, "drawing": drawing, "speedup": speedups}
    print(json.dumps(report | {"episodes": ours[0]["episodes"], "identical": ours == theirs}))


if __name__ == "__main__":
    app.run(main)
