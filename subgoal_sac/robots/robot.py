"""What differs between robots. Calibration fills this record, and the method asks only it."""

from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.robots.dynamics import InverseDynamics
from subgoal_sac.robots.pose import POSITION, PoseMap


class Robot(NamedTuple):
    pose_map: PoseMap
    dynamics: InverseDynamics | None = None  # only in a run that labels its demos

    def position_error(self, poses: Array, true_poses: Array) -> float:
        """The mean distance between the arm's positions, in the robot's own units."""
        assert self.dynamics
        errors = self.pose_map.in_raw_units(poses) - self.pose_map.in_raw_units(true_poses)
        return float(np.linalg.norm(errors[:, self.dynamics.arm > 0][:, POSITION], axis=1).mean())
