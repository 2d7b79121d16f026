"""Imagined episodes near the plans, on which the actor first copies its teacher.

They take no simulator step, so the actor is as good as its teacher before it has acted at all.
"""

from collections.abc import Iterator

import numpy as np

from subgoal_sac.agent import Agent
from subgoal_sac.core.arrays import Array, interpolate
from subgoal_sac.core.plans import Observation, State
from subgoal_sac.teachers.exploration import pink_noise

JUMPING = 0.4  # of the episodes


def imagined_episode(
    agent: Agent,
    task: int,
    start: Observation,
    elsewhere: Array,
    features: Array,
    feature_noise: float,
    rng: np.random.Generator,
) -> Iterator[State]:
    """From a demo's `start`, the hand and the objects drift round the plan. In some episodes
    the objects jump `elsewhere`, as they do when one is dropped or moved.

    `features` are that demo's. They are noisy, so that the actor goes by the plan where
    it can, as the teacher does.
    """
    key, dynamics = int(rng.integers(2**32)), agent.dynamics
    state = agent.observe(None, start, task, key)
    steps = 3 * len(state.plan.waypoints.poses) // 2
    # In agent steps, and in percent of the frame's height.
    hand = rng.uniform(0, 1.5) * pink_noise(rng, steps, len(start.pose))
    objects = rng.uniform(0, 1) * pink_noise(rng, steps, start.keypoints.size)
    jump = rng.integers(1, max(steps // 3, 2)) if rng.random() < JUMPING else steps
    for step in range(steps):
        waypoints, now = state.plan.waypoints, state.tracking.waypoint
        pose, progress = hand[step], min(1.2 * step / steps, 1)
        if dynamics:
            aimed = interpolate(waypoints.poses, np.array([now + rng.random()]))[0]
            pose, progress = aimed + hand[step] * dynamics.reach, waypoints.progress[now]
            if dynamics.gripper.size:
                pose[-1] = dynamics.gripper[0] + rng.random() * np.diff(dynamics.gripper[:2])[0]
        seen = interpolate(features, np.array([progress * (len(features) - 1)]))[0]
        seen = seen + feature_noise * rng.standard_normal(len(seen))
        lying = elsewhere if step >= jump and state.plans == 1 else waypoints.keypoints[now]
        keypoints = lying + objects[step].reshape(-1, 2)
        obs = Observation(start.frame, seen, pose, keypoints, start.confidence)
        # An episode's first step has a plan of its own, and no velocity.
        state = agent.observe(state if step else None, obs, task, key)
        yield state
