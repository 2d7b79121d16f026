"""A disc and a block on a table, seen from above. The picture itself stands for the fine map."""

import cv2
import numpy as np
import pytest

from subgoal_sac.perception.outline_training import fit_outlines

SIZE = 56
TEE = np.array([-12, -8, 12, -8, 12, -2, 3, -2, 3, 16, -3, 16, -3, -2, -12, -2]).reshape(-1, 2)
BAR = np.array([[-12, -4], [12, -4], [12, 4], [-12, 4]])


def picture(hand, place, heading, shape=TEE):
    """Lengths are in percent of its height."""
    frame = np.full((4 * SIZE, 4 * SIZE, 3), 240, np.uint8)
    corners = ((shape @ [1, 1j]) * np.exp(1j * heading) + place @ [1, 1j]) * SIZE / 25
    cv2.fillPoly(frame, [np.c_[corners.real, corners.imag].round().astype(int)], (110, 120, 130))
    cv2.circle(frame, (hand * SIZE / 25).round().astype(int), 9, (40, 80, 230), -1)
    return cv2.resize(frame, (SIZE, SIZE), interpolation=cv2.INTER_AREA)


def encode(frames):
    return ((frame / np.float32(32), None) for frame in frames)


def fitted(shape=TEE, turning=np.pi, readings=2):
    rng = np.random.default_rng(0)

    def video(hands):
        place, heading = rng.uniform(25, 75, 2), rng.uniform(-turning, turning)
        return np.stack([picture(hand, place, heading, shape) for hand in hands])

    hands = rng.uniform(8, 92, (36, 12, 2))
    poses = [np.c_[each, each][:, :readings] / 25 for each in hands[:6]]
    firsts = np.concatenate([video(each[:1]) for each in hands[6:]])
    return fit_outlines(list(map(video, hands[:6])), poses, firsts, encode, 4)


def test_keypoints_turn_with_the_block_and_the_hand_is_read_beside_it():
    hand, detector = fitted()
    place, finger, headings = np.array([40.0, 55]), np.array([70.0, 30]), np.arange(0, 6, 0.4)
    frames = [picture(finger, place, heading) for heading in headings]
    keypoints = np.array([detector(*maps)[0] for maps in encode(frames)]) @ [1, 1j]
    on_block = (keypoints - place @ [1, 1j]) * np.exp(-1j * headings[:, None])
    assert np.abs(on_block - on_block.mean(0)).max() < 1.5 < np.abs(np.diff(on_block)).min()
    poses = hand.read(frames, encode)
    assert np.abs(25 * poses - finger).max() < 1
    assert np.abs(np.c_[poses, np.ones(len(poses))] @ hand.picture - finger).max() < 1


@pytest.mark.parametrize("scene", [{"shape": BAR}, {"turning": 0.3}, {"readings": 3}])
def test_a_symmetric_block_one_that_hardly_turns_and_a_hand_in_space_get_no_outlines(scene):
    assert fitted(**scene) is None
