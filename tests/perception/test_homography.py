import cv2
import numpy as np
import pytest
from tabletop import scenery

from subgoal_sac.perception.homography import fit_homography


@pytest.mark.parametrize(("size", "shift", "zoom"), [(112, 2, 1), (112, -15, 0.9), (224, 9, 1.15)])
def test_a_known_homography_is_found_under_other_light(size, shift, zoom):
    reference = cv2.resize(scenery(), (size, size))
    true = np.r_[cv2.getRotationMatrix2D((size / 2, size / 2), 2, zoom), [[0.02 / size, 0, 1]]]
    true[0, 2] += shift
    moved = (cv2.warpPerspective(reference, true, (size, size)) * 0.7).astype(np.uint8)
    fit = fit_homography(reference, moved, np.ones((size, size), bool))
    grid = np.indices((size, size), float).reshape(1, 2, -1).mT
    distance = np.linalg.norm(cv2.perspectiveTransform(grid, true) - grid, axis=2).mean()
    assert fit.offset == pytest.approx(distance / size, abs=0.003)
    middle = np.s_[size // 4 : -size // 4, size // 4 : -size // 4]
    assert np.abs(fit.warp(moved) / 0.7 - reference)[middle].mean() < 3


def test_a_plain_picture_gives_none():
    plain = np.full((112, 112, 3), 128, np.uint8)
    assert fit_homography(plain, plain, np.ones((112, 112), bool)) is None
