"""What is an episode, a camera and a modality, in folders of pictures and of videos."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from demo_files import SIZE, assert_shows, clip, opened, starts, write_picture, write_video

from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.readers import find_episodes

LENGTH = 6


def save(root, name, frames):
    """As a video, or as pictures if the name has a slot for the frame's number."""
    if name.endswith(".mp4"):
        write_video(root / name, np.ascontiguousarray(frames))
    else:
        for index, frame in enumerate(frames):
            write_picture(root / name.format(t=index), np.ascontiguousarray(frame))


def save_set(root, layout, cameras=("",), lengths=(LENGTH,) * 3):
    """Episode e begins at frame 5e. Any camera but the first hangs upside down."""
    for episode, length in enumerate(lengths):
        for index, camera in enumerate(cameras):
            name = layout.replace("<e>", str(episode)).replace("<c>", camera)
            save(root, name, clip(length, 5 * episode)[:, :: -1 if index else 1])


def three_episodes():
    return [clip(LENGTH, 5 * episode) for episode in range(3)]


@pytest.mark.parametrize(
    ("layout", "cameras"),
    [
        ("episode_<e>/<c>.mp4", "front wrist"),
        ("episode_<e>/<c>.mp4", "alpha beta"),
        ("episode_<e>/<c>.mp4", "0 1"),
        ("episode_<e>/<c>.mp4", "side_1 wrist"),
        ("<e>/<c>.mp4", "alpha beta"),
        ("<c>/episode_<e>.mp4", "left right"),
        ("<c>/<e>.mp4", "cam_0 cam_1"),
        ("demo_<e>_<c>.mp4", "agentview robot0_eye_in_hand"),
        ("<c>_ep<e>.mp4", "head_camera left_camera"),
        ("lift_<c>_<e>.mp4", "front wrist"),
        ("2024-05-0<e>_10-30-00/<c>.mp4", "cam_high cam_low"),
        ("task/variation0/episodes/episode<e>/<c>_rgb/{t}.png", "front left_shoulder wrist"),
        ("task/<c>/00<e>/{t:02}.png", "corner corner2 gripperPOV"),
        ("traj<e>/<c>/im_{t}.jpg", "images0 images1"),
        ("ep<e>/rgb/<c>/{t}.png", "top wrist"),
        ("ep<e>/<c>_{t}.png", "front wrist"),
        ("ep<e>/{t:03}_<c>.png", "cam0 cam1"),
        ("ep<e>/step_{t}/<c>.png", "front wrist"),
        ("ep<e>_t{t}_<c>.png", "cam0 cam1"),
        ("<e>_<c>_{t}.png", "front wrist"),
        ("observation.images.<c>/episode_00000<e>.mp4", "laptop phone"),
        ("<e>/frame_{t}_<c>.png", "left right"),
    ],
)
def test_cameras_are_not_episodes(tmp_path, layout, cameras):
    save_set(tmp_path, layout, cameras := cameras.split())
    assert [list(source.views) for source in find_episodes(tmp_path)[1]] == [cameras] * 3
    assert_shows(list(opened(tmp_path)), *three_episodes())
    assert_shows(list(opened(tmp_path, camera=cameras[1], flip="vertical")), *three_episodes())


@pytest.mark.parametrize(
    "layout",
    [
        "<e>.mp4",
        "front_<e>.mp4",
        "wrist_cam_<e>.mp4",
        "take 1.<e>.mp4",
        "seed_<e>/episode_0.mp4",
        "episode_<e>/video.mp4",
        "images_<e>/{t}.png",
        "frames/<e>_{t:03}.png",
        "frames/demo_<e>.{t:03}.png",
        "frames/episode<e>_frame{t}0.png",
        "frames/20240501_10300<e>_{t:04}.png",
        "ep<e>/{t}_reward_0.{t}.png",
    ],
)
def test_episodes_are_not_cameras_or_frames(tmp_path, layout):
    save_set(tmp_path, layout)
    assert_shows(list(opened(tmp_path)), *three_episodes())


@pytest.mark.parametrize("layout", ["<c>/demo_<e>.mp4", "<c>/<e>/{t}.png", "<c>_<e>.mp4"])
def test_two_sittings_at_one_camera_are_all_episodes(tmp_path, caplog, layout):
    for sitting in ("push_left", "push_right"):
        for episode in range(2):
            name = layout.replace("<e>", str(episode)).replace("<c>", sitting)
            save(tmp_path, name, clip(LENGTH, episode))
    assert starts(opened(tmp_path)) == [0, 1, 0, 1]
    assert "for two episodes, since they begin alike" in caplog.text


def test_equal_lengths_tell_cameras_that_have_no_telling_names(tmp_path):
    save_set(tmp_path / "equal", "<c>/<e>.mp4", ["alpha", "beta"], lengths=(4, 6, 5))
    save_set(tmp_path / "unequal", "alpha/<e>.mp4", lengths=(4, 6))
    save_set(tmp_path / "unequal", "beta/<e>.mp4", lengths=(5, 6))
    assert (opened(tmp_path / "equal").lengths, opened(tmp_path / "unequal").lengths) == (
        [4, 6, 5],
        [4, 6, 5, 6],
    )


@pytest.mark.parametrize(
    ("layout", "cameras", "counts"),
    [
        ("<c>/demo_<e>.mp4", ["alpha", "beta"], [3, 6]),
        ("<c>/<e>/{t}.png", ["alpha", "beta"], [3, 6]),
        ("<e>/{t}_<c>.png", ["0", "1"], [3 * LENGTH, 3]),
    ],
)
def test_an_ambiguous_layout_offers_a_path_for_each_reading(tmp_path, layout, cameras, counts):
    save_set(tmp_path, layout, cameras)
    with pytest.raises(UserError, match=r"two ways.*demos.path") as refusal:
        find_episodes(tmp_path)
    offered = re.findall("'(.*?)'", str(refusal.value))
    assert [len(opened(Path(pattern))) for pattern in offered] == counts


def test_a_pattern_decides_everything(tmp_path):
    save_set(tmp_path, "face_mask/<e>-<c>-{t}.png", ["7", "8"])
    demos = opened(tmp_path / "face_mask/{episode}-{camera}-{frame}.png", camera="7")
    assert_shows(list(demos), *three_episodes())
    for pattern, message in (
        ("*.gif", "no file fits"),
        ("{cam}/*", "may hold"),
        ("*/{camera}", "whole"),
    ):
        with pytest.raises(UserError, match=message):
            find_episodes(tmp_path / pattern)


@pytest.mark.parametrize(
    ("colour", "aside"),
    [
        ("episode<e>/front_rgb/{t}.png", "episode<e>/front_mask/{t}.png"),
        ("traj<e>/images0/im_{t}.jpg", "traj<e>/depth_images0/im_{t}.png"),
        ("<e>/{t}-color.png", "<e>/{t}-depth.png"),
        ("rgb/<e>.mp4", "segmentation/<e>.mp4"),
        ("demo_<e>.mp4", "demo_<e>_depth.mp4"),
        ("videos/episode_<e>.mp4", "thumbnails/<e>_{t}.jpg"),
        ("<e>/{t}.png", "<e>.mp4"),
    ],
)
def test_depth_masks_and_thumbnails_are_passed_over(tmp_path, colour, aside):
    save_set(tmp_path, colour)
    for episode in range(3):
        save(tmp_path, aside.replace("<e>", str(episode)), 255 - clip(LENGTH))
    assert [len(source.views) for source in find_episodes(tmp_path)[1]] == [1] * 3
    assert_shows(list(opened(tmp_path)), *three_episodes())


@pytest.mark.parametrize(
    ("aside", "kind"),
    [("ep<e>/a/{t}.png", np.uint8), ("ep<e>/b/{t}.png", np.uint16), ("d/<e>/{t}.png", np.uint16)],
)
def test_unnamed_depth_is_told_by_its_pixels(tmp_path, aside, kind):
    save_set(tmp_path, "ep<e>/b/{t}.jpg")
    for episode in range(3):
        save(tmp_path, aside.replace("<e>", str(episode)), np.ones((LENGTH, SIZE, SIZE), kind))
    assert_shows(list(opened(tmp_path)), *three_episodes())


def test_stills_beside_videos_and_strays_beside_frames_are_not_episodes(tmp_path):
    save_set(tmp_path / "videos", "episode_<e>.mp4")
    save(tmp_path / "videos", "covers/episode_{t}.jpg", clip(3))
    save(tmp_path / "frames", "{t}.png", clip(12))
    save(tmp_path / "frames", "keyframe_{t}.png", clip(2))
    assert_shows(list(opened(tmp_path / "videos")), *three_episodes())
    assert_shows(list(opened(tmp_path / "frames")), clip(12))


def test_depth_alone_is_refused(tmp_path):
    save_set(tmp_path, "ep<e>/depth/{t}.png")
    with pytest.raises(UserError, match=r"depth.*demos.path"):
        find_episodes(tmp_path)


@pytest.mark.parametrize(
    "stems",
    [
        "0 0.05 0.1 0.15 0.5 1 1.25 10",
        "t0.7 t0.8 t0.9 t1.0 t1.1 t1.2",
        "1700000000.9 1700000000.95 1700000001.0 1700000001.125",
        "1700000000_900000000 1700000001_33000000 1700000001_66000000 1700000001_100000000",
        "2024-05-01_10-30-58 2024-05-01_10-30-59 2024-05-01_10-31-00 2024-05-01_10-31-01",
        "Frame8 frame9 FRAME10 frame11",
    ],
)
def test_numbers_order_frames_by_value(tmp_path, stems):
    frames = clip(len(stems.split()))
    for stem, frame in zip(stems.split(), frames, strict=True):
        write_picture(tmp_path / f"{stem}.png", frame)
    assert_shows(list(opened(tmp_path)), frames)


def test_missing_frames_and_unfinished_downloads_are_named(tmp_path, caplog):
    save(tmp_path, "{t}.png", clip(9))
    (tmp_path / "4.png").rename(tmp_path / "4.png.part")
    assert opened(tmp_path).lengths == [8]
    assert re.search(r"unfinished.*4.png.part(?s:.*)gap after .*3.png", caplog.text)


def test_folders_tell_the_split_and_the_outcome(tmp_path, caplog):
    for first, name in enumerate(["train/0", "train/1_failed", "train/failures/0", "val/0"]):
        save(tmp_path, f"{name}.mp4", clip(LENGTH, first))
    assert starts(opened(tmp_path)) == [0]
    assert "Left out 3 of 4 demos: 1 outside the split 'train'" in caplog.text
    assert starts(opened(tmp_path, keep_failed=True)) == [0, 1, 2]
    assert starts(opened(tmp_path, split="valid")) == starts(opened(tmp_path / "val")) == [3]


@pytest.mark.parametrize("live", ["0", "1"])
@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.webm", "libvpx-vp9")])
def test_matroska_is_refused_wherever_it_is_cut(tmp_path, name, codec, live):
    frames = np.random.default_rng(0).integers(256, size=(12, SIZE, SIZE, 3), dtype=np.uint8)
    write_video(
        path := tmp_path / name, frames, codec, "webm" if "webm" in name else "matroska", live=live
    )
    assert opened(path).lengths == [12]
    size = path.stat().st_size
    for kept in (size - 3, int(0.9 * size), size // 2):
        os.truncate(path, kept)
        with pytest.raises(UserError, match=f"{name}.*cut short"):
            opened(path)


@pytest.mark.parametrize(
    "name", ["a.mp4", "a.gif", "a.hdf5", "a.zarr.zip", "{t}.png", "demos.json"]
)
def test_a_git_lfs_pointer_says_what_to_run(tmp_path, name):
    for index in range(2):
        (tmp_path / name.format(t=index)).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match="git lfs pull"):
        opened(tmp_path)


def test_motion_outside_the_square_is_named_with_a_crop_that_keeps_it(tmp_path, caplog):
    frames = np.full((LENGTH, 90, 160, 3), 128, np.uint8)
    for index, frame in enumerate(frames):
        frame[10 * index : 10 * index + 16, 134:150] = 250, 0, 0
    write_video(path := tmp_path / "wide.mp4", frames)
    (demo,) = opened(path)
    assert np.ptp(demo.frames, axis=0).max() < 10
    (crop,) = re.findall(r"100% of the motion .* --config.demos.crop=(\S+)\.", caplog.text)
    caplog.clear()
    for choice in (crop, "none"):
        (demo,) = opened(path, crop=choice)
        assert np.ptp(demo.frames, axis=0).max() > 100
    assert not caplog.text
    with pytest.raises(UserError, match=r"wide.mp4.*outside its 160x90 frames"):
        list(opened(path, crop="100,0,90,90"))
