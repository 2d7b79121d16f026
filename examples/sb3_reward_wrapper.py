"""Stable-Baselines3's SAC on door-open: with a reward learned from demo videos, and without.

pip install stable-baselines3
python examples/sb3_reward_wrapper.py [--steps=100000] [--seed=0] [--json]
"""

import argparse
import json
import multiprocessing
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import TransformObservation
from stable_baselines3 import SAC

from subgoal_sac.api import RewardWrapper, SubgoalProgress, make_env

TASK = "door-open"
ACTION_REPEAT = 4


def with_features(env: gymnasium.Env[Any, Any], model: SubgoalProgress) -> gymnasium.Env[Any, Any]:
    """Frozen features and the hand's readings, so that a small network can learn."""

    def observe(seen: dict[str, Any]) -> Any:
        hand = np.tile(
            8 * (seen["hand"] - [0, 0.6, 0.2, 0.6]), 4
        )  # metres, about the table's middle
        return np.concatenate([model.features(seen["image"][None])[0], hand], dtype=np.float32)

    space = gymnasium.spaces.Box(-np.inf, np.inf, observe(env.reset()[0]).shape)
    return TransformObservation(env, observe, space)


def success_rate(learned_reward: bool, steps: int, seed: int, episodes: int) -> float:
    torch.set_num_threads(1)
    config = {"action_repeat": ACTION_REPEAT}
    model = SubgoalProgress.from_demos(env_name=TASK)  # or from_demos("my/videos")
    env = make_env(TASK, config=config)  # its own reward is the success flag
    if learned_reward:
        env = RewardWrapper(env, model, mode="add")
    agent = SAC(
        "MlpPolicy",
        with_features(env, model),
        learning_rate=5e-4,
        buffer_size=10_000,  # the reward keeps learning, so old transitions go stale
        learning_starts=min(1000, steps // ACTION_REPEAT // 2),
        batch_size=128,
        tau=0.02,
        gamma=0.95,
        n_steps=3,
        ent_coef="auto_0.02",
        target_entropy=-2.0,
        policy_kwargs={"net_arch": [128, 128]},
        seed=seed,
    )
    agent.learn(steps // ACTION_REPEAT)
    env.close()

    solved = 0
    with with_features(make_env(TASK, config=config, evaluation=True), model) as unseen:
        for episode in range(episodes):
            seen, success, ended = unseen.reset(seed=episode)[0], False, False
            while not (success or ended):
                seen, _, _, ended, info = unseen.step(agent.predict(seen, deterministic=True)[0])
                success = info["success"]
            solved += success
    return solved / episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000, help="simulator steps of each run")
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    runs = [(learned, given.steps, given.seed, given.episodes) for learned in (True, False)]
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        ours, sparse = pool.starmap(success_rate, runs)
    if given.json:
        print(json.dumps({"success_rate": ours, "success_rate_sparse": sparse}))
    else:
        print(f"Success: {ours:.0%} with the learned reward, {sparse:.0%} with the flag alone")


if __name__ == "__main__":
    main()
