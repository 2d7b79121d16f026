"""Reading a drawn hand's pose. The picture itself stands for the fine map."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from subgoal_sac.core.arrays import interpolate
from subgoal_sac.perception import own_frames, scene
from subgoal_sac.perception.fingers import locate_fingers
from subgoal_sac.perception.kernel_regression import Distances, GaussianProcess
from subgoal_sac.perception.labeller import Labeller
from subgoal_sac.perception.own_frames import OwnFrames

SEEN = [0, 1, 3]  # The picture does not show the third reading.


def filmed_hand(rng, box, offset=0):
    """An arm with two small fingers wanders and rests, beside a box that stands at `box`."""
    corners = np.r_[np.zeros((1, 3)), rng.uniform(-1, 1, (4, 3)).repeat(2, axis=0)]
    poses = np.c_[interpolate(corners, np.arange(32) / 4), np.r_[1, rng.uniform(0, 1, 31)]]
    poses[1:, 0] += offset
    frames = np.full((32, 112, 112, 3), 90, np.uint8)
    for frame, (x, y, _, opening) in zip(frames, poses, strict=True):
        cv2.rectangle(frame, (box, 92), (box + 30, 110), (240, 200, 120), -1)
        hand = np.array([56 + 20 * x, 50 + 20 * y])
        strokes = [((0, -40), (0, -10), 9)]
        strokes += [((gap, -3), (gap, 3), 1) for gap in np.array([-1, 1]) * (2 + 3 * opening)]
        for *ends, width in strokes:
            first, last = (16 * (hand + ends)).astype(int).tolist()
            cv2.line(frame, first, last, (200, 30, 30), width, cv2.LINE_AA, shift=4)
    return frames, poses


def fine(frames):
    return [cv2.resize(x, (56, 56), interpolation=cv2.INTER_AREA).astype("f4") for x in frames]


def encoded(labeller, films):
    return [labeller.encode(film, film[0], fine(film)) for film in films]


def filmed_hands(count, box, seed, offset=0):
    rng = np.random.default_rng(seed)
    films = (filmed_hand(rng, box + rng.integers(20), offset) for _ in range(count))
    return map(np.stack, zip(*films, strict=True))


@pytest.fixture(scope="module")
def labeller():
    (films, poses), (demos, _) = filmed_hands(20, 0, 0), filmed_hands(3, 60, 1)
    new = scene.new_labeller(demos, lambda frames: zip(fine(frames), frames, strict=True))
    new = replace(new, fingers=locate_fingers(films, poses))
    return new.fitted(encoded(new, films), poses, 112, np.random.default_rng(0))


def test_the_fingers_are_found(labeller):
    np.testing.assert_allclose(labeller.fingers, [[20, 0], [0, 20], [0, 0], [56, 50]], atol=2.5)


def test_the_whole_pose_is_read_though_the_scene_has_changed(labeller):
    demos, true = filmed_hands(3, 60, 1)
    read = np.stack([each.poses for each in labeller.read(encoded(labeller, demos))])
    assert (np.abs(read - true).mean((0, 1))[SEEN] < [0.02, 0.02, 0.05]).all()


def test_far_from_its_data_it_is_uncertain_and_still_says_where_the_hand_went(labeller):
    (near, _), (far, true) = filmed_hands(3, 60, 1), filmed_hands(3, 60, 1, offset=1.5)
    usual, found = (labeller.read(encoded(labeller, films)) for films in (near, far))
    outside = true[..., 0] > 1.4
    poses, uncertainty = (np.stack(each)[outside] for each in zip(*found, strict=True))
    assert uncertainty.mean() > 2 * np.mean([each.uncertainty for each in usual])
    assert poses[:, 0].mean() > 1.1


def test_a_stored_labeller_reads_the_same(labeller):
    videos = encoded(labeller, next(filmed_hands(1, 60, 1)))
    again = Labeller.from_state(labeller.state())
    np.testing.assert_array_equal(again.read(videos)[0].poses, labeller.read(videos)[0].poses)


def test_held_out_errors_are_those_of_a_fit_without_the_episode():
    rng = np.random.default_rng(0)
    inputs, targets, noise = rng.normal(size=(30, 2)), rng.normal(size=(30, 1)), np.full(30, 0.1)
    targets[:20] -= targets[:20].mean()
    targets[20:] -= targets[20:].mean()
    distances = Distances(inputs)(inputs)
    errors, variances = GaussianProcess(distances, targets, noise).held_out([slice(20, 30)])
    without = GaussianProcess(distances[:20, :20], targets[:20], noise[:20])
    mean, variance = without(distances[20:, :20])
    np.testing.assert_allclose(errors, targets[20:] - mean, atol=1e-4)
    np.testing.assert_allclose(variances, variance, atol=1e-4)


def add_episodes(own, numbers):
    for number in numbers:
        own.add(np.zeros((100, 2, 2, 3), np.uint8), np.full((100, 1), number))
    return [int(each[0, 0]) for each in own.poses]


def test_the_first_and_the_latest_episodes_are_kept(monkeypatch):
    monkeypatch.setattr(own_frames, "MAX_FRAMES", 1000)
    assert add_episodes(OwnFrames(), range(30)) == [0, 1, *range(22, 30)]


def test_borrowed_frames_go_once_they_are_outnumbered():
    add_episodes(source := OwnFrames(), range(3))
    own = OwnFrames.borrowed_from([source])
    assert add_episodes(own, [7, 8, 9]) == [0, 1, 2, 7, 8, 9]
    assert add_episodes(own, [10]) == [7, 8, 9, 10]
