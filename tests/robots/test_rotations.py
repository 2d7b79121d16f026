"""However a robot gives its hand's rotation, calibration finds a pose that it can steer."""

import numpy as np
import pytest
from turning_hand import Hand

from subgoal_sac.core.tasks import Body
from subgoal_sac.robots.calibration import calibrate
from subgoal_sac.robots.dynamics import Trajectory
from subgoal_sac.robots.rotation_search import find_rotations

FORMS = {
    "quaternion": lambda turn: turn.as_quat(),
    "quaternion, scalar first and positive": lambda turn: np.roll(turn.as_quat(True), 1),
    "rounded quaternion of any sign": lambda turn: (
        turn.as_quat().round(3) * np.sign(np.sin(1e5 * turn.magnitude() + 1))
    ),
    "vector": lambda turn: turn.as_rotvec(),
    "vector in degrees": lambda turn: turn.as_rotvec(degrees=True),
    "vector up to a whole turn": lambda turn: (
        2 * np.arccos((q := turn.as_quat())[3]) * q[:3] / max(np.linalg.norm(q[:3]), 1e-9)
    ),
    "roll, pitch, yaw": lambda turn: turn.as_euler("xyz"),
    "yaw, pitch, roll in degrees": lambda turn: turn.as_euler("ZYX", degrees=True),
    "intrinsic, from 0 to 360": lambda turn: turn.as_euler("XYZ", degrees=True) % 360,
    "proper Euler": lambda turn: turn.as_euler("ZXZ"),
    "matrix": lambda turn: turn.as_matrix().ravel(),
}
# The roll, pitch and yaw at a start, and each action's turn about the world's axes.
HANDS = {
    "points down": ([180, 0, 0], 0.06 * np.eye(3)),
    "points down, and only yaws": ([180, 0, 30], [[0, 0, 0.08]]),
    "lies at a pitch of 90 degrees": ([0, 90, 0], 0.06 * np.eye(3)),
    "spins freely": ([180, 0, 170], [[0, 0, 0.5]]),
}


def assert_steers(hand):
    episodes = hand.warm_up()
    seen = np.concatenate([episode.poses[:, :2] for episode in episodes])
    pose_map, dynamics = calibrate(episodes, seen, Body.UNKNOWN, "auto")
    assert dynamics.gripper.size and dynamics.arm.sum() == 2 + len(hand.axes)
    for signs in [1, 1, 1], [-1, 1, -1], [1, -1, -1]:
        wanted = (7 * np.array(signs[: len(hand.axes)]) @ hand.axes).clip(-2.5, 2.5)
        goal, aim = pose_map(hand.reset(wanted)[None]), hand.turn
        poses = [pose_map(hand.reset()[None])] * 2
        for _ in range(20):
            poses.append(pose_map(hand.step(dynamics.action(*poses[-2:], goal)[0])[None]))
        assert (hand.turn * aim.inv()).magnitude() < 0.03
        np.testing.assert_allclose(hand.place, [0.4, 0.1], atol=0.01)


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("hand", HANDS)
@pytest.mark.parametrize("form", FORMS)
def test_a_hand_is_steered_whatever_the_form_of_its_rotation(form, hand):
    assert_steers(Hand(FORMS[form], *HANDS[hand]))


@pytest.mark.parametrize(
    "form",
    [np.array, np.degrees, lambda yaw: np.degrees(yaw) % 360, lambda x: [np.sin(x), np.cos(x)]],
    ids=["radians", "degrees", "from 0 to 360", "sine and cosine"],
)
@pytest.mark.parametrize("speed", [0.08, 0.5], ids=["near its start", "all the way round"])
def test_so_is_a_single_joint(form, speed):
    assert_steers(Hand(lambda turn: form(turn.as_rotvec()[2]), [0, 0, 175], [[0, 0, speed]]))


def test_a_joint_that_turns_far_to_one_side_stays_continuous():
    angles = np.linspace(0, 300, 31)[:, None]
    pose_map = find_rotations([Trajectory((angles + 180) % 360 - 180, np.ones((30, 1)))])
    np.testing.assert_allclose(pose_map.continuous((angles + 180) % 360 - 180), angles, atol=1e-6)


@pytest.mark.parametrize(("unit", "opening"), [(1, 6), (1, 1), (1000, 300), (1000, 255)])
def test_places_and_grippers_of_an_angles_size_are_no_rotation(unit, opening):
    # This hand's distance from the origin is about pi metres, or 180 millimetres.
    hand = Hand(lambda turn: turn.as_rotvec()[2], [0, 0, 0], [[0, 0, 0.02]])
    offset = [-0.4, -0.1, np.pi if unit == 1 else 0.18, 0]
    scale = [unit, unit, unit, opening / 0.04]
    episodes = [each._replace(poses=(each.poses + offset) * scale) for each in hand.warm_up()]
    assert np.isnan(find_rotations(episodes).turns).all()
