import numpy as np
import pytest

from subgoal_sac.perception.keypoints import KeypointDetector, cell_centres

SIDE = 56
ONE, NONE = np.ones((1, 1)), np.zeros((1, 1))


def bump(place, side, sharpness):
    squares = np.square((cell_centres(side, side) - place) * side / 100).sum(1)
    return (25 - sharpness * squares).clip(0).reshape(side, side, 1)


@pytest.mark.parametrize("place", np.linspace([50, 40], [53, 42], 7))
def test_a_heatmap_as_sharp_as_a_cell_places_its_keypoint_between_cells(place):
    detector = KeypointDetector(ONE, NONE, np.zeros(1), ONE, np.array([-20.0]), np.ones(1, bool))
    (found,), (confidence,) = detector(bump(place, SIDE, 5), np.zeros((14, 14, 1)))
    assert confidence > 0.9
    np.testing.assert_allclose(found, place, atol=0.03 * 100 / SIDE)


def test_the_coarse_map_moves_a_keypoint_alike_on_either_side_of_its_cells_borders():
    detector = KeypointDetector(ONE, ONE, np.zeros(1), ONE, np.zeros(1), np.ones(1, bool))
    slope, places = np.tile(2.0 * np.arange(14)[:, None], (14, 1, 1)), np.linspace(40, 55, 20)
    shifts = [detector(bump([x, 50], SIDE, 5), slope)[0][0, 0] - x for x in places]
    assert np.ptp(shifts) < 0.06 * 100 / SIDE
