"""A robot with two axes and a gripper, and its demos."""

import numpy as np

from subgoal_sac.core.arrays import interpolate
from subgoal_sac.robots.dynamics import InverseDynamics

GRIPPER = InverseDynamics(np.zeros((7, 2)), np.array([0.1, 0.1, 0.3]), np.array([1, 0, 0.7]))


def grasp(place, pauses):
    """Across, down, close and up, with these numbers of frames for each."""
    corners = np.array([[0, 1, 1], [place, 1, 1], [place, 0, 1], [place, 0, 0.6], [place, 1, 0.6]])
    return interpolate(
        corners, np.interp(np.arange(sum(pauses) + 1), np.cumsum([0, *pauses]), range(5))
    )
