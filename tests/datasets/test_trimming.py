"""Videos that show more than their episode, or differ from the rest of their set."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from tabletop import BIN, HOME, SIZE, episode, live, opened, scenery

from subgoal_sac.core.records import States
from subgoal_sac.datasets.matching import mismatches
from subgoal_sac.datasets.sources import Source, View
from subgoal_sac.datasets.trimming import trimmed

VIDEOS = [episode(seed) for seed in range(5)]
VIDEO = VIDEOS[0]


def faded(frames, contrasts, toward=0):
    return (toward + (frames - float(toward)) * np.reshape(contrasts, (-1, 1, 1, 1))).astype("u1")


def way_home(carrying):
    frames = []
    for hand in np.linspace(BIN, HOME + 1, 7)[1:].astype(int):
        frames.append(cv2.circle(scenery(), hand if carrying else BIN, 5, (20, 220, 20), -1))
        cv2.line(frames[-1], (56, 0), hand - [0, 6], (200, 20, 20), 5)
    return np.stack(frames)


def cut(*parts):
    """The trimmed source of a video whose other arrays count its frames, and the notes on it."""
    video = np.concatenate(parts)
    times, notes = np.arange(len(video))[:, None], {}
    source = Source("demo", {"video": View(partial(len, video), partial(iter, video))})
    arrays = {"actions": lambda: times[:-1], "tables": lambda: {"hand": times}}
    source = replace(source, states=lambda: States("demo", times, ""), **arrays)
    return trimmed(source, "video", notes), notes


@pytest.mark.parametrize(
    ("before", "after", "word"),
    [
        (faded(VIDEO[:1], [0, 0.3, 0.6, 0.9]), VIDEO[:0], "dark"),
        (VIDEO[:0], faded(VIDEO[-1:], np.linspace(0.95, 0, 30)), "fade"),
        (VIDEO[:0], faded(VIDEO[-1:], [0.8, 0.5, 0.2, 0], toward=255), "fade"),
        (VIDEOS[1][-1:], VIDEOS[2][:3], "another episode"),
    ],
    ids=["dark start", "fade to black", "fade to white", "neighbours"],
)
def test_what_is_not_of_the_episode_is_cut_from_all_its_arrays(before, after, word):
    source, notes = cut(before, VIDEO, after)
    frames, times = list(source.views["video"].frames()), len(before) + np.arange(len(VIDEO))
    np.testing.assert_array_equal(frames, VIDEO)
    assert source.length() == len(VIDEO)
    assert source.actions().ravel().tolist() == times[:-1].tolist()
    assert source.tables()["hand"].tolist() == source.states().rows.tolist() == [*times[:, None]]
    ((reason, names),) = notes.items()
    assert word in reason and names == ["demo"]


def test_the_way_home_is_cut_off_once_the_robot_has_left_its_object():
    source, notes = cut(VIDEO, way_home(carrying=False))
    assert (source.length(), list(notes)) == (len(VIDEO) + 1, ["the robot's way home"])


def test_a_trip_out_and_back_that_changes_nothing_is_kept_whole():
    source, notes = cut(way_home(carrying=False)[::-1].repeat(2, 0), way_home(carrying=False))
    assert (source.length(), notes) == (18, {})


def test_a_small_move_near_the_robots_start_is_no_way_home():
    """As in pulling a plug: it lasts, but is smaller than a robot's error in coming home."""
    frames = np.full((16, 64, 64, 3), 200, np.uint8)
    for frame, x in zip(frames, np.r_[np.linspace(0, -3, 8), np.linspace(-3, 2, 8)], strict=True):
        cv2.circle(frame, (round(16 * (32 + x)), 512), 160, (20, 20, 90), -1, cv2.LINE_AA, shift=4)
    assert cut(frames)[0].length() == len(frames)


@pytest.mark.parametrize("video", [VIDEO, VIDEO[::2], np.r_[VIDEO, way_home(carrying=True)]])
def test_a_whole_episode_loses_nothing_even_if_it_brings_its_object_home(video):
    source, notes = cut(video)
    assert (source.length(), notes) == (len(video), {})


def test_a_fade_over_the_action_is_undone():
    source, _ = cut(VIDEO[:-4], faded(VIDEO[-4:], [0.9, 0.75, 0.6, 0.45]))
    np.testing.assert_allclose(np.array([*source.views["video"].frames()], int), VIDEO, atol=6)


def test_a_run_gets_trimmed_videos_and_is_told(caplog):
    demos = opened([np.r_[faded(v[:1], [0.2, 0.6]), v, VIDEOS[0][:1]] for v in VIDEOS[1:4]])
    np.testing.assert_array_equal([demo.frames for demo in demos], VIDEOS[1:4])
    assert "Trimmed frames that are dark or fade in 3 of 3 demos" in caplog.text


@pytest.mark.parametrize("changed", [(1,), (0, 2, 3), range(5)], ids=["one", "most", "all"])
@pytest.mark.parametrize(
    "change",
    [
        lambda video: video[:, :, ::-1],
        lambda video: video[..., ::-1],
        lambda video: np.pad(video, [(0, 0), (6, 14), (30, 30), (0, 0)]),
    ],
    ids=["mirror", "BGR", "border"],
)
def test_each_video_is_read_in_its_own_way(change, changed):
    demos = opened([change(v) if index in changed else v for index, v in enumerate(VIDEOS)])
    np.testing.assert_array_equal([demo.frames for demo in demos], VIDEOS)
    assert mismatches(demos, demos.live) == []


def test_no_video_is_left_out_for_an_object_that_the_envs_one_start_has_elsewhere():
    def video(x):
        frames = np.full((12, SIZE, SIZE, 3), 200, np.uint8)
        for frame, hand in zip(frames, np.linspace(HOME, [x, 85], 12).astype(int), strict=True):
            cv2.circle(frame, (x, 85), 12, (220, 40, 40), -1)
            cv2.circle(frame, hand, 6, (40, 60, 220), -1)
        return frames

    simulator, videos = live(), [video(x) for x in range(20, 100, 10)]
    simulator.first_views = lambda *_: videos[0][:1]
    np.testing.assert_array_equal([demo.frames for demo in opened(videos, simulator)], videos)
