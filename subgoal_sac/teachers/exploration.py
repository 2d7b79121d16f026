"""Exploration noise. It must last, since a policy undoes each step's own noise at the next."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array, interpolate
from subgoal_sac.core.plans import Plan
from subgoal_sac.robots.dynamics import InverseDynamics

# Set by hand, on validation starts of the tasks that the method was tuned on.
KNOTS = 5
WIDE_SHARE = 0.5  # of the episodes, which search where the labels are uncertain
WIDE = 3.0  # times the usual spread, in those
FAMILIAR = 0.08  # an uncertainty below which labels can be trusted
GRIPPER_SHIFT = 4.0  # agent steps, for each unit of spread
RANDOM_GRIPPER_SHARE = 0.4
LET_GO_SHARE = 0.5  # of the other episodes, in which the gripper changes at the path's end
GRIPPER_HOLD = 4  # agent steps


def pink_noise(rng: np.random.Generator, steps: int, size: int) -> Array:
    """`[steps, size]` of unit variance, with equal power in each octave (Eberhard et al., 2023)."""
    weights = np.arange(steps // 2 + 1).clip(1) ** -0.5
    unit = np.linalg.norm(np.fft.irfft(weights, steps))
    spectrum = np.fft.rfft(rng.standard_normal((size, steps))) * weights / unit
    return np.fft.irfft(spectrum, steps).T


@lru_cache(maxsize=256)
def action_noise(key: int, steps: int, size: int) -> Array:
    """For an episode of SAC's. Some are calm enough to succeed, and some wild enough to search."""
    rng = seeds.generator(seeds.Stream.ACTION, key)
    return rng.uniform(0, 2) * pink_noise(rng, steps, size)


@dataclass(frozen=True)
class TrajectoryNoise:
    """On the plans of an episode that collects poses. A new plan goes on with the same noise."""

    dynamics: InverseDynamics
    uncertainty: Array  # of the labels, from the task's start to its end
    spread: float  # in typical agent steps
    search: float  # the further spread for each unit of uncertainty in the labels
    key: int

    def __call__(self, plan: Plan) -> Plan:
        waypoints = plan.waypoints
        poses = waypoints.poses + self.offsets(waypoints.poses, waypoints.progress)
        # The labeller must see the whole path, whether or not the objects come along.
        noisy = replace(waypoints, poses=poses, tolerance=waypoints.tolerance + np.inf)
        return plan.along(noisy)

    def offsets(self, poses: Array, progress: Array) -> Array:
        """What to add to `poses` `[time, pose]`.

        Where the demos show poses unlike any that the robot has had, their labels are guesses,
        and following those would only confirm them. So it searches more widely there.
        """
        rng, reach = seeds.generator(seeds.Stream.TRAJECTORY_NOISE, self.key), self.dynamics.reach

        def smooth_noise(knots: int) -> Array:
            return interpolate(rng.standard_normal((knots, len(reach))), progress * (knots - 1))

        doubt = interpolate(self.uncertainty, progress * (len(self.uncertainty) - 1))
        # The other episodes keep near the path, or none would ever get hold of an object.
        wide = rng.random() < WIDE_SHARE
        spread = self.spread * (WIDE if wide else 1)
        offsets = spread * reach * smooth_noise(KNOTS)
        search = wide * self.search * (doubt[:, None] - FAMILIAR).clip(0)
        offsets += search * reach * smooth_noise(2 * KNOTS - 1)
        if self.dynamics.gripper.size:
            time = np.arange(len(poses))
            commands = interpolate(poses[:, -1], time + rng.normal(0, GRIPPER_SHIFT * self.spread))
            # If the gripper only ever closed in one place, one would be read off the other.
            if rng.random() < RANDOM_GRIPPER_SHARE:
                commands = rng.integers(2, size=len(poses))[time // GRIPPER_HOLD]
            elif rng.random() < LET_GO_SHARE:
                # Random commands seldom grasp, so they never show an object being let go.
                commands = np.where(progress < 1, commands, 1 - commands)
            offsets[:, -1] = commands - poses[:, -1]
        return offsets
