"""Minutes to 80% on one core, beside learners that get true state and the hand-written reward.

pip install sbx-rl
python benchmarks/peers.py [--tasks=door-open] [--peers=stable_baselines3:SAC,sbx:CrossQ] [--json]

A peer has its library's default settings, and repeats each action twice, as the published baselines
on Meta-World do. Its imports and evaluations are not timed, while all of ours is. Run it on an idle
machine.
"""

import json
import pkgutil
import time
from typing import Any

import gymnasium
import numpy as np
import psutil
import torch
import yaml
from absl import app, flags
from commits import ROOT
from time_to_solve import JSON, SEED, TASKS, solve

from subgoal_sac.config import Config
from subgoal_sac.core.arrays import Array
from subgoal_sac.envs.adapters.metaworld import stock_env

SOLVED, CAP = 0.8, 4  # The cap is in times our own minutes.
REPEAT, EPISODES, BETWEEN_EVALUATIONS = 2, 20, 2500

PEERS = flags.DEFINE_list("peers", ["stable_baselines3:SAC", "sbx:CrossQ"], "As module:class.")


class StateEnv(gymnasium.Env[Array, Array]):
    """With our time limit, and starts from the same range."""

    def __init__(self, task: str, seed: int) -> None:
        self._env, self._limit = stock_env(task), Config().for_task(task).episode_length
        self._env.seed(seed)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, self.reset()[0].shape)
        self.action_space = gymnasium.spaces.Box(-1, 1, (4,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Any]:
        return self._env.reset()[0].astype(np.float32), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        states, rewards, *_, infos = zip(*map(self._env.step, [action] * REPEAT), strict=True)
        info = {"solved": any(each["success"] for each in infos)}
        timed_out = self._env.curr_path_length >= self._limit
        return states[-1].astype(np.float32), sum(rewards), False, timed_out, info


def success_rate(model: Any, env: StateEnv) -> float:
    successes = 0
    for _ in range(EPISODES):
        (state, _), solved, over = env.reset(), False, False
        while not (solved or over):
            state, _, _, over, info = env.step(model.predict(state, deterministic=True)[0])
            solved = info["solved"]
        successes += solved
    return successes / EPISODES


def train_peer(name: str, task: str, limit_s: float) -> dict[str, Any]:
    env, held_out = (StateEnv(task, 2 * SEED.value + n) for n in range(2))
    model = pkgutil.resolve_name(name)("MlpPolicy", env, seed=SEED.value, device="cpu")
    seconds = rate = 0.0
    while seconds < limit_s and rate < SOLVED:
        began = time.perf_counter()
        model.learn(BETWEEN_EVALUATIONS, reset_num_timesteps=False)
        seconds += time.perf_counter() - began
        rate = success_rate(model, held_out)
    found = {"sim_steps": REPEAT * model.num_timesteps, "success_rate": rate}
    return {"solved": rate >= SOLVED, "seconds": round(seconds, 1), **found}


def main(arguments: list[str]) -> None:
    process, result = psutil.Process(), {}
    process.cpu_affinity(process.cpu_affinity()[:1])
    torch.set_num_threads(1)
    for task in TASKS.value:
        ours = solve(ROOT, task, [f"--config.stop_when_solved={SOLVED}", *arguments[1:]], SOLVED)
        peers = {name: train_peer(name, task, CAP * ours["seconds"]) for name in PEERS.value}
        result[task] = {"ours": ours, **peers}
    print(json.dumps(result) if JSON.value else yaml.safe_dump(result, sort_keys=False))


if __name__ == "__main__":
    flags.FLAGS.set_default("tasks", ["door-open", "handle-pull", "peg-unplug-side", "pick-place"])
    flags.FLAGS.set_default("steps", 300_000)
    app.run(main)
