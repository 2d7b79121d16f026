"""Demo files as other people's programs write them."""

import json
import os
from pathlib import Path

import cv2
import h5py
import numpy as np
import pyarrow
import pytest
from common import read_demos
from demo_files import SIZE, assert_shows, clip, encoded, write_video
from PIL import Image
from pyarrow import parquet

from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.readers import find_episodes


def test_untidy_frame_folders_read_as_clean_ones(tmp_path):
    for name, mode in (("épisode 2", "RGBA"), ("épisode 10", "RGB")):
        (folder := tmp_path / "my demos/train/task" / name).mkdir(parents=True)
        for index, frame in enumerate(clip(12 if mode == "RGBA" else 3)):
            Image.fromarray(frame).convert(mode).save(folder / f"{index}.PNG")
        for stray in (".DS_Store", "._0.PNG", "Thumbs.db", "notes.txt"):
            (folder / stray).write_text("x")
    assert_shows(read_demos(tmp_path), clip(12), clip(3))


def test_grey_and_wide_frames_give_their_middle(tmp_path):
    for index in range(2):
        wide = np.pad(np.full((64, 64), 100 + index, np.uint8), [(0, 0), (20, 20)])
        Image.fromarray(wide).save(tmp_path / f"frame{index}.png")
    (demo,) = read_demos(tmp_path)
    np.testing.assert_array_equal(
        demo.frames, np.full((2, SIZE, SIZE, 3), 100) + np.arange(2).reshape(2, 1, 1, 1)
    )


def test_videos_and_gifs(tmp_path):
    write_video(tmp_path / "take 10.MP4", clip(9))
    first, *others = map(Image.fromarray, clip(5))
    first.save(tmp_path / "take 9.gif", append_images=others)
    assert_shows(read_demos(tmp_path), clip(5), clip(9))
    assert_shows(read_demos(tmp_path / "take 10.MP4"), clip(9))


def test_robomimic_and_libero_agree_on_which_action_follows_a_frame(tmp_path):
    actions = np.arange(5.0)[:, None]
    with h5py.File(tmp_path / "robomimic.hdf5", "w") as file:
        for name, length in (("demo_10", 3), ("demo_2", 5)):
            file[f"data/{name}/obs/agentview_image"] = clip(length)
            file[f"data/{name}/actions"] = actions[:length]
    with h5py.File(tmp_path / "libero.HDF5", "w") as file:
        file["data/demo_0/obs/agentview_rgb"] = clip(5, first=1)[:, ::-1]
        file["data/demo_0/actions"] = actions
        file["data"].attrs["problem_info"] = "{}"
    robomimic, libero = (
        read_demos(tmp_path / "robomimic.hdf5"),
        read_demos(tmp_path / "libero.HDF5"),
    )
    assert_shows(robomimic + libero, clip(5), clip(3), clip(5, first=1))
    assert (robomimic[0].actions[:, 0].tolist(), libero[0].actions[:, 0].tolist()) == (
        [0, 1, 2, 3],
        [1, 2, 3, 4],
    )


def test_robotwin(tmp_path):
    jpegs = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in clip(4)]
    with h5py.File(tmp_path / "episode0.hdf5", "w") as file:
        file["observation/head_camera/rgb"] = np.array(jpegs, f"S{max(map(len, jpegs)) + 9}")
        file["joint_action/vector"] = np.arange(4.0)[:, None]
    assert_shows(demos := read_demos(tmp_path), clip(4))
    assert demos[0].actions[:, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("kind", ["video", "image"])
def test_lerobot_3_splits_its_shared_files(tmp_path, kind, caplog):
    key, frames = "observation.images.top", clip(12)
    info = {
        "codebase_version": "v3.0",
        "fps": 10,
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        "features": {key: {"dtype": kind}, "action": {"dtype": "float32"}},
    }
    episodes = {"episode_index": [0, 1], "length": [5, 7], f"videos/{key}/from_timestamp": [0, 0.5]}
    episodes |= {
        f"{p}/{s}_index": [0, 0] for p in ("data", f"videos/{key}") for s in ("chunk", "file")
    }
    rows = {"episode_index": [0] * 5 + [1] * 7, "action": [[float(i)] for i in range(12)]}
    if kind == "image":
        rows[key] = [{"bytes": encoded(frame, "png"), "path": None} for frame in frames]
    else:
        write_video(
            tmp_path / f"videos/{key}/chunk-000/file-000.mp4",
            frames.repeat(2, 1).repeat(2, 2),
            "libsvtav1",
        )
    for folder, table in (("meta/episodes", episodes), ("data", rows)):
        (tmp_path / folder / "chunk-000").mkdir(parents=True)
        parquet.write_table(pyarrow.table(table), tmp_path / folder / "chunk-000/file-000.parquet")
    (tmp_path / "meta/info.json").write_text(json.dumps(info))
    assert_shows(demos := read_demos(tmp_path), frames[:5], frames[5:])
    assert demos[1].actions[:, 0].tolist() == [5, 6, 7, 8, 9, 10]
    table = tmp_path / "meta/episodes/chunk-000/file-000.parquet"
    table.with_stem("file-001").write_bytes(table.read_bytes()[:-20])  # Its recorder was killed.
    assert_shows(read_demos(tmp_path), frames[:5], frames[5:])
    assert "file-001.parquet" in caplog.text
    if kind == "video":
        with pytest.raises(UserError, match="Give the folder that holds meta/"):
            read_demos(tmp_path / "videos")


@pytest.mark.parametrize("kept", [0, 0.6])
@pytest.mark.parametrize("name", ["a.mp4", "a.hdf5", "a.gif", "1.png"])
def test_a_cut_or_empty_file_is_named(tmp_path, name, kept):
    frames, path = (
        np.random.default_rng(0).integers(256, size=(6, SIZE, SIZE, 3), dtype=np.uint8),
        tmp_path / name,
    )
    first, *others = map(Image.fromarray, frames)
    if name == "a.mp4":
        write_video(path, frames)
    elif name == "a.hdf5":
        with h5py.File(path, "w") as file:
            file["data/demo_0/obs/image"] = frames
    else:
        first.save(path, append_images=others if name == "a.gif" else [])
        first.save(tmp_path / "0.png")
    os.truncate(path, int(kept * path.stat().st_size))
    with pytest.raises(UserError, match=name):
        read_demos(tmp_path)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((10**6, 8, 8, 3), "2 to 20,000 frames"), ((2, 9000, 9000, 3), "1 to 8192")],
)
def test_sizes_past_the_limits_are_refused_unread(tmp_path, shape, message):
    with h5py.File(tmp_path / "huge.hdf5", "w") as file:
        file.create_dataset("data/demo_0/obs/image", shape, np.uint8)
    with pytest.raises(UserError, match=f"huge.hdf5.*{message}"):
        read_demos(tmp_path)


@pytest.mark.slow
def test_inspect_corrects_what_it_can_and_names_the_rest(cli):
    assert cli("record", "--env_name=door-open", "--episodes=1", "--out=ours").code == 0
    frames = np.load("ours/episode_00000.npz")["frames"][::10]
    inspect = "inspect", "video.mp4", "--env_name=door-open", "--json"
    write_video(Path("video.mp4"), np.ascontiguousarray(frames[:, ::-1, :, ::-1]))
    result = cli(*inspect)
    corrected = {"demos.flip": "vertical", "demos.swap_colours": True}
    assert (result.code, json.loads(result.out)["corrected"]) == (0, corrected)
    assert "upside down" in result.err
    assert Image.open("contact_sheet.png").size == (9 * 112, 112)
    for typed in "flip=none", "swap_colours=false":
        assert (
            f"Pass --config.demos.{typed.split('=')[0]}"
            in cli(*inspect, f"--config.demos.{typed}").err
        )
    result = cli(*inspect, "--config.demos.flip=horizontal")
    assert result.code == 1 and "Pass --config.demos.flip=vertical" in result.err
    write_video(Path("video.mp4"), np.ascontiguousarray(frames[:, :, ::-1]))
    result = cli(
        "train",
        "--env_name=door-open",
        "--config.demos.path=video.mp4",
        "--config.render.camera=corner2",
    )
    assert "mirrored" in result.err and "--config.render.camera=corner4" in result.err


@pytest.mark.parametrize(
    ("header", "lead", "first"), [(False, None, 0), (True, 0, 0), (False, 1, 1), (True, 1, 1)]
)
def test_regenerated_libero_files_record_before_the_action(tmp_path, header, lead, first):
    states = np.arange(6.0)[:, None] * np.ones(9)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        demo = file.create_group("data/demo_0")
        demo["obs/agentview_rgb"], demo["actions"] = clip(5)[:, ::-1], states[:5, :1]
        demo["states"] = states[:5]
        if lead is not None:
            demo["obs/joint_states"] = states[lead : lead + 5, 1:8]
        file["data"].attrs.update({"problem_info": "{}"} if header else {})
    (source,) = find_episodes(tmp_path)[1]
    assert source.actions()[:, 0].tolist() == list(range(first, first + 4))
    assert source.states().rows[0, 0] == first
    assert_shows(read_demos(tmp_path), clip(5))


@pytest.mark.parametrize(
    ("name", "kind"),
    [("1.0.0/a-train.tfrecord-00000-of-00001", "RLDS"), ("a.mcap", "MCAP"), ("a.pkl", ".pkl")],
)
def test_a_format_without_a_reader_is_named(tmp_path, name, kind):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(bytes(16))
    (tmp_path / "info.json").write_text("{}")
    with pytest.raises(UserError, match=f"{kind}.*demos.reader"):
        find_episodes(tmp_path)
