"""Each demo pushes its object along that object's own heading, which is between 0 and 90°."""

import numpy as np
from sampling import sampler

from subgoal_sac.video_planner.prior import Prior

PICTURE = np.array([[0, 2.0], [-1, 0], [50, 50]])  # The camera is turned, and not square.


def push(heading):
    """The poses and the keypoints of 24 moments. The object ends in the middle."""
    along = np.exp(1j * heading)
    centres = 50 + 50j + along * np.arange(-23, 1)
    hands, ring = centres - 8 * along, centres[:, None] + 5 * along * 1j ** np.arange(4)
    poses = (np.c_[hands.real, hands.imag] - PICTURE[2]) @ np.linalg.inv(PICTURE[:2])
    return poses, np.stack([ring.real, ring.imag], axis=-1)


def test_a_plan_holds_at_a_heading_that_no_demo_has():
    paths, tracks = map(np.stack, zip(*map(push, np.linspace(0, np.pi / 2, 6)), strict=True))
    prior = Prior(paths, tracks, np.array([0, 23]), np.ones(2), np.zeros(24), PICTURE)
    poses, keypoints = push(4.0)
    waypoints = sampler(prior, 200)(poses[3], keypoints[3], poses[3] - poses[2])
    np.testing.assert_allclose(waypoints.poses[:5], poses[3:8], atol=0.8)
    np.testing.assert_allclose(waypoints.keypoints[:5], keypoints[3:8], atol=0.8)
    assert waypoints.expires
