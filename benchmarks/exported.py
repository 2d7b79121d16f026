"""Scores a run's policy in a plain Gymnasium loop: through `load_policy`, or as an export.

python benchmarks/exported.py FOLDER MODULE:ID KEY, where KEY is the observation's proprioception.
For an exported FOLDER it needs only the env, NumPy and ONNX Runtime.
"""

import importlib
import json
import runpy
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

STARTS = 50


def load(folder: Path) -> Any:
    if (folder / "policy.py").exists():
        return runpy.run_path(str(folder / "policy.py"))["load_policy"]()
    return importlib.import_module("subgoal_sac.api").load_policy(folder)


def score(policy: Any, env: gymnasium.Env[Any, Any], key: str) -> dict[str, float]:
    solved, firsts, later = [], [], []
    for start in range(STARTS):
        (seen, info), over, spent = env.reset(seed=10**6 + start), False, []
        policy.reset()
        while not over:
            image, began = env.render(), time.perf_counter()
            action = policy.act(image, seen[key])
            spent.append(1e3 * (time.perf_counter() - began))
            seen, _, ended, timed_out, info = env.step(action)
            over = ended or timed_out or info["is_success"]
        solved.append(info["is_success"])
        firsts.append(spent[0])
        later += spent[1:]
    return {
        "success_rate": float(np.mean(solved)),
        "ms_to_plan": round(float(np.median(firsts)), 1),
        "ms_per_action": round(float(np.mean(later)), 2),
        "ms_at_99th_percentile": round(float(np.quantile(firsts + later, 0.99)), 1),
    }


if __name__ == "__main__":
    folder, env_id, key = sys.argv[1:]
    loaded = load(Path(folder))
    with gymnasium.make(env_id, render_mode="rgb_array") as made:
        print(json.dumps(score(loaded, made, key)))
