"""Runs of seconds on a toy task, and what tests do with them."""

import csv
import importlib.util

import numpy as np

TASK = "gym/my_simulator:Reach-v0"
SMALL = {
    "env.proprio": "finger",
    "env.min_agent_steps": 0,
    "num_seed_steps": 900,
    "practice.steps": 2400,
    "practice.refit_frequency": 600,
    "practice.early_switch": 2,
    "switch.check_frequency": 600,
    "num_eval_episodes": 20,
    "num_validation_episodes": 10,
    "render.image_size": 64,
    "encoder.name": "my_encoder:coarse_pixels",
    "encoder.precision": "float32",
    "encoder.projection_dim": 16,
    "embedding.fit_updates": 200,
    "sac.hidden_dim": 32,
    "sac.updates_per_step": 1,
    "guide.fit_updates": 600,
    "planner": {"image_size": 32, "patch": 4, "width": 16, "updates": 40},
    "diffusion.updates": 700,
}
BRIEF = {"num_eval_episodes": 1, "num_validation_episodes": 1, "embedding.fit_updates": 20}
# For a run that need not learn.
BLIND = BRIEF | {"keypoints.starts": 4, "keypoints.updates": 5, "diffusion.updates": 0}
BLIND |= {"guide.fit_updates": 10, "planner.updates": 2, "threshold_for_vgen": 0}


def small(folder):
    return SMALL | {"save_dir": str(folder / "runs"), "planner.cache_dir": str(folder / "planners")}


def rows(folder):
    with (folder / "eval.csv").open() as file:
        return list(csv.DictReader(file))


def play(policy, env, seed, zoom=1):
    """An episode in a plain Gymnasium loop: whether it is solved, its fingers, and its actions."""
    (seen, _), over, fingers, actions = env.reset(seed=seed), False, [], []
    policy.reset()
    while not over:
        actions.append(policy.act(env.render().repeat(zoom, 0).repeat(zoom, 1), seen["finger"]))
        seen, _, ended, timed_out, _ = env.step(actions[-1])
        fingers.append(seen["finger"])
        over = ended or timed_out
    return ended, np.array(fingers), np.array(actions)


def load_export(folder):
    spec = importlib.util.spec_from_file_location("policy", folder / "policy.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.load_policy()
