import cv2
import numpy as np
import pytest
from tabletop import episode, scenery

from subgoal_sac.core.plans import Correction
from subgoal_sac.perception.camera import TrainedView, corrected

VIEW = TrainedView.of(np.stack([episode(seed)[::3] for seed in range(6)]))
FIRST, LATER = episode(9)[[0, 12]]


def bumped(frame, shift, light):
    turn = cv2.getRotationMatrix2D((56, 56), shift / 4, 1)
    turn[:, 2] += shift, -shift / 2
    moved = cv2.warpAffine(frame, turn, (112, 112), borderMode=cv2.BORDER_REPLICATE)
    return (moved * light).astype(np.uint8)


@pytest.mark.parametrize(("shift", "light"), [(2, 1), (-9, 1), (0, [0.8, 0.7, 0.6]), (6, 1.15)])
def test_later_frames_are_turned_back_into_the_trained_view(shift, light):
    correction = VIEW.correction(bumped(FIRST, shift, light))
    found = corrected(bumped(LATER, shift, light), correction)
    assert np.abs(found - LATER.astype(int))[14:-14, 14:-14].mean() < 2


def test_other_starts_and_other_scenes_are_left_as_they_are():
    for frame in FIRST, LATER, episode(9, scenery(1))[0], np.zeros_like(FIRST):
        assert VIEW.correction(frame) == Correction()


def test_only_the_first_camera_is_corrected():
    frame = np.hstack([bumped(FIRST, 5, 0.7), LATER])
    first, second = np.hsplit(corrected(frame, VIEW.correction(frame)), 2)
    assert np.abs(first - FIRST.astype(int))[14:-14, 14:-14].mean() < 2
    np.testing.assert_array_equal(second, LATER)
