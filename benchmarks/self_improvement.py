"""What a run's planner has learned from its own episodes: its paths, beside those of demos alone.

python benchmarks/self_improvement.py --runs=DIR,DIR [--json]

Success is the base policy's, so that SAC hides nothing. The error is the mean distance from a
scripted expert's hand to the path, on held-out starts of a Meta-World task.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from absl import app, flags
from scipy.spatial.distance import cdist

from subgoal_sac.agents.policy import Policy
from subgoal_sac.core.records import POSITION, Demo
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import scores
from subgoal_sac.evaluation.plan_quality import held_out_demos
from subgoal_sac.video_planner.alignment import sample
from subgoal_sac.runs.devices import prepare
from subgoal_sac.runs.saved_policy import read_state
from subgoal_sac.training.practice import Practice

EXPERT_EPISODES = 20
POINTS = 1000  # of a path, so that the nearest is as good as the line

RUNS = flags.DEFINE_list("runs", None, "Runs that have switched.", required=True)
JSON = flags.DEFINE_bool("json", False, "Print one JSON object.")


def error_cm(policy: Policy, task: int, demo: Demo) -> float:
    paths, scale = policy.plans.paths[task], policy.obs_encoder.scale_proprio
    assert demo.low_dim is not None
    way = paths.draw_way(demo.frames[0], np.random.default_rng(0))
    path = scale.in_raw_units(paths.models[way].path(demo.frames[0]))
    line = sample(path[:, POSITION], np.linspace(0, len(path) - 1, POINTS))
    return 100 * float(cdist(demo.low_dim[:, POSITION], line).min(1).mean())


def compare(folder: Path) -> dict[str, dict[str, dict[str, float]]]:
    state = read_state(folder, best=False)
    job, practice = state["job"], Practice.from_state(state["practice"])
    hardware = prepare("cpu", job.config)
    policy = Policy.from_state(state["policy"], job.config, hardware)
    found: dict[str, dict[str, dict[str, float]]] = {name: {} for name in job.tasks}
    with EnvPool(job.config.env_settings(job.env_name), hardware.cores, hardware.cores) as pool:
        for task, (name, own) in enumerate(zip(job.tasks, pool.by_task(), strict=True)):
            experts, paths = list(held_out_demos(own, EXPERT_EPISODES)), policy.plans.paths[task]
            unimproved = practice.tasks[task].improvement.demo_models
            for kind, models in {"demos_alone": unimproved, "improved": paths.models}.items():
                policy.plans.paths[task] = replace(paths, models=models)
                episodes = scores.evaluation_episodes(job.config.num_eval_episodes)
                episodes = [replace(episode, task=task) for episode in episodes]
                found[name][kind] = {
                    "success_rate": scores.validate(policy, pool, episodes, base_alone=True),
                    "error_cm": round(
                        float(np.mean([error_cm(policy, task, e) for e in experts])), 2
                    ),
                }
    return found


def main(_: list[str]) -> None:
    result = {run: compare(Path(run)) for run in RUNS.value}
    print(json.dumps(result) if JSON.value else yaml.safe_dump(result, sort_keys=False))


if __name__ == "__main__":
    app.run(main)
