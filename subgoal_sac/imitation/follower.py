"""The base policy that follows a plan's path."""

from dataclasses import dataclass

import numpy as np

from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.records import Array
from subgoal_sac.imitation.exploration import detour
from subgoal_sac.imitation.inverse_dynamics import InverseDynamics

MOST_STEPS_OFF_PATH = 3.0


@dataclass(frozen=True)
class Follower:
    dynamics: InverseDynamics
    horizon: int

    def actions(self, episode: Episode, times: Array) -> Array:
        """`[times, action]`, toward the waypoints that come next."""
        return self.dynamics.follow(np.array(episode.proprio, float), _path(episode), times)

    def status(self, episode: Episode, times: Array) -> Array:
        """`[times, proprio + 1]`: how far the arm is off its path, and how far along it."""
        path, poses = _path(episode), np.array(episode.proprio, float)[times]
        off = self.dynamics.arm * (path[times.clip(max=len(path) - 1)] - poses) / self.dynamics.unit
        clock = 4 * (times / self.horizon).clip(max=1) - 2
        return np.c_[off.clip(-MOST_STEPS_OFF_PATH, MOST_STEPS_OFF_PATH), clock]

    def swerve(self, episode: Episode, novelty: Array, spread: float) -> Array:
        """`[1, action]`: how the next action changes with the episode's detour."""
        path, poses = _path(episode), np.array(episode.proprio, float)
        if episode.detour is None:
            rng = seeds.generator(seeds.Stream.DETOUR, episode.key)
            episode.detour = detour(
                path, novelty, self.dynamics, spread, episode.practising, rng, episode.failing
            )
        now = np.array([len(poses) - 1])
        return self.dynamics.follow(poses, path + episode.detour, now) - self.actions(episode, now)

    def pose_scale(self, keyframes: Array) -> Array:
        """`[proprio]`: it makes the path through `keyframes` one unit long, without the gripper."""
        scale = self.dynamics.arm / self.dynamics.unit
        length = np.linalg.norm(np.diff(keyframes, axis=0) * scale, axis=1).sum()
        return (scale / max(length, 1)).astype(np.float32)


def _path(episode: Episode) -> Array:
    assert episode.plan and episode.plan.path is not None
    return episode.plan.path
