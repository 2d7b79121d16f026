"""Reading poses and keypoints off pictures, each against a known answer."""

import cv2
import numpy as np
import pytest
from my_simulator import Reach

from subgoal_sac.core.arrays import interpolate
from subgoal_sac.core.tasks import Body
from subgoal_sac.perception import scene
from subgoal_sac.perception.appearance import appearance_offset
from subgoal_sac.perception.appearance_filter import fit_appearance
from subgoal_sac.perception.fingers import close_up_share, close_ups, locate_fingers
from subgoal_sac.perception.gripper_reader import GripperReader
from subgoal_sac.perception.pose_estimator import ExtrapolatingEstimator, PoseEstimator, thumbnails


def pictures(fingers, targets):
    env, frames = Reach(), []
    for env.finger, env.target in zip(fingers, targets, strict=True):
        frames.append(env.render())
    return np.stack(frames)


def test_the_estimator_reads_new_poses_and_knows_those_that_it_cannot():
    rng = np.random.default_rng(0)
    fingers = rng.uniform([0.1, 0.1], [0.5, 0.6], (330, 2))
    fingers[-10:, 0] += 0.45  # the last are out of its range, or at its edge
    seen = thumbnails(pictures(fingers, rng.uniform([0.2, 0.8], [0.8, 0.85], (330, 2))))
    estimator = PoseEstimator(seen[:300], fingers[:300])
    assert np.abs(estimator(seen[300:320]) - fingers[300:320]).mean() < 0.01
    assert (
        estimator.uncertainty(seen[-10:]).mean() > 2 * estimator.uncertainty(seen[300:320]).mean()
    )


def test_far_from_its_data_the_trend_still_says_where_the_robot_went():
    fingers = np.random.default_rng(0).uniform([0.15, 0.2], [0.4, 0.8], (220, 2))
    fingers[200:, 0] += 0.45
    frames = pictures(fingers, np.full((220, 2), 5.0)).astype(int)
    seen = thumbnails(frames - np.median(frames))
    fits = (
        ExtrapolatingEstimator(seen[:200], fingers[:200], 3, slice(2)),
        PoseEstimator(seen[:200], fingers[:200]),
    )
    ours, plain = (np.abs(fit(seen[200:]) - fingers[200:]).mean() for fit in fits)
    assert ours < plain / 2


def test_an_object_between_open_fingers_does_not_pass_for_shut_ones():
    rng = np.random.default_rng(0)
    gaps, found = rng.integers(1, 5, 240), np.zeros((240, 2, 14, 14))
    for close_up, gap, x in zip(found, gaps, rng.integers(5, 9, 240), strict=True):
        close_up[0, 3:7, [x - gap, x + gap]] = 1
        close_up[1, 8:12, x - 1 : x + 2] = gap == 1 or rng.random() < 0.1
    reader, held_out = GripperReader(found[:200], gaps[:200]), found[200:].astype(np.float16)
    held_out[:, 1, 8:12, 5:8] = 1
    assert np.abs(reader(held_out) - gaps[200:]).mean() < 0.3


def filmed_hand(rng, box):
    """An arm with two small fingers wanders and rests, beside a box that stands at `box`."""
    corners = np.r_[np.zeros((1, 3)), rng.uniform(-1, 1, (4, 3)).repeat(2, axis=0)]
    poses = np.c_[interpolate(corners, np.arange(32) / 4), np.r_[1, rng.uniform(0, 1, 31)]]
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


def test_the_fingers_are_found_and_read_and_a_new_scene_moves_no_label():
    rng = np.random.default_rng(0)
    films, poses = zip(*(filmed_hand(rng, rng.integers(20)) for _ in range(20)), strict=True)
    fingers = locate_fingers(films, poses)
    np.testing.assert_allclose(fingers, [[20, 0], [0, 20], [0, 0], [56, 50]], atol=2.5)
    demos, true = map(np.stack, zip(*(filmed_hand(rng, 75) for _ in range(3)), strict=True))

    def fine(frames):
        return frames.astype(np.float32)

    reader = scene.new_reader(demos, lambda frames: zip(fine(frames), frames, strict=True))
    reader.fingers = fingers
    for film, pose in zip(films, poses, strict=True):
        reader.add(reader.encode(film, film[0], fine(film)), pose)
    read = [reader.read(reader.encode(demo, demo[0], fine(demo))) for demo in demos]
    whole = PoseEstimator(thumbnails(np.concatenate(films)), np.concatenate(poses))
    plain = [whole(thumbnails(demo)) for demo in demos]
    errors = [np.abs(each - true).mean((0, 1))[[0, 1, 3]] for each in (read, plain)]
    assert (errors[0] < [0.02, 0.02, 0.05]).all()
    assert (errors[0] < errors[1] / 2).all()


def starts(count, rng):
    targets = rng.uniform([0.2, 0.75], [0.8, 0.85], (count, 2))
    return pictures([np.array([0.5, 0.3])] * count, targets), targets


def test_a_change_of_lighting_is_told_from_the_luck_of_the_starts():
    rng = np.random.default_rng(0)
    (live, _), (filmed, _) = starts(60, rng), starts(3, rng)
    shade = np.linspace(-20, 10, 64)[:, None, None]
    found = appearance_offset(filmed + shade, live)
    plain = (filmed + shade).mean(0) - live.mean(0)
    assert np.square(found - shade).mean() < np.square(plain - shade).mean() / 3


def test_videos_get_the_live_look_wherever_the_robot_goes():
    def filmed(frames):
        return (255 * (0.8 * frames / 255) ** 0.7 * [1, 0.9, 0.7]).astype(np.uint8)

    rng = np.random.default_rng(0)
    (live, _), (firsts, targets) = starts(60, rng), starts(8, rng)
    appearance = fit_appearance(filmed(firsts), offset := appearance_offset(filmed(firsts), live))
    later = pictures([np.array([0.2, 0.5])] * 8, targets)
    moved = (later != firsts).any(-1)
    ours, by_pixel = appearance.as_live(filmed(later)), filmed(later) - offset
    errors = [np.abs(x - later.astype(int))[moved].mean() for x in (ours, by_pixel)]
    assert errors[0] < 4 < errors[1] / 3


@pytest.mark.parametrize(("body", "seen"), [(Body.HAND, False), (Body.HAND_WITH_WRIST, True)])
def test_the_close_up_of_a_hand_with_a_wrist_holds_fingers_that_open_wide(body, seen):
    frame, pose = np.zeros((1, 112, 112, 3), np.uint8), np.zeros((1, 4))
    frame[0, 56, [43, 69]] = 255
    fingers = np.r_[np.zeros((3, 2)), [[56, 56]]]
    share = close_up_share(body)
    assert close_ups(frame, pose, fingers, share).any() == seen
