"""HDF5 files, Zarr stores and LeRobot sets: their structure, their labels and missing parts."""

import json
import shutil
import sys

import h5py
import numpy as np
import pyarrow
import pytest
from demo_files import SIZE, assert_shows, clip, encoded, live, opened, starts, write_video
from pyarrow import parquet

from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.readers import find_episodes, formats

LENGTH = 5
ACTIONS = np.arange(2.0 * LENGTH).reshape(LENGTH, 2)


def write_hdf5(path, arrays, **header):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a") as file:
        file.update(arrays)
        if header:
            file["data"].attrs.update(header)


def padded(frames, **options):
    return np.array([encoded(frame, **options) for frame in frames])


def ragged(frames):
    rows = [np.frombuffer(encoded(frame, "png"), np.uint8) for frame in frames]
    cells = np.empty(len(rows), h5py.vlen_dtype(np.uint8))
    for index, row in enumerate(rows):
        cells[index] = row
    return cells


@pytest.mark.parametrize(
    "store",
    [
        lambda frames: frames.transpose(0, 3, 1, 2),
        lambda frames: frames / np.float32(255),
        lambda frames: (frames / 127.5 - 1).transpose(0, 3, 1, 2),
        lambda frames: frames.astype(np.float16),
        lambda frames: frames.astype(np.int64),
        lambda frames: frames[:, None],
        lambda frames: np.concatenate([frames, frames[..., :1]], axis=3),
        padded,
        lambda frames: padded(frames).view(np.uint8).reshape(len(frames), -1),
        ragged,
    ],
)
def test_frames_read_alike_however_they_are_stored(tmp_path, store):
    write_hdf5(tmp_path / "a.h5", {"data/demo_0/obs/top_image": store(clip(LENGTH))})
    assert_shows(list(opened(tmp_path)), clip(LENGTH))


def test_pixels_of_an_unknown_range_are_refused(tmp_path):
    write_hdf5(tmp_path / "a.h5", {"images": clip(LENGTH) / 60 - 2.1})
    with pytest.raises(UserError, match=r"a.h5.*run from -2.1 to 2.07"):
        list(opened(tmp_path))


@pytest.mark.parametrize(
    ("file", "film", "actions", "camera"),
    [
        ("episode_{}.hdf5", "observations/images/top", "action", "top"),  # ALOHA
        ("a.h5", "traj_{}/obs/sensor_data/base_camera/rgb", "traj_{}/actions", "base_camera"),
        ("data/main_data.hdf5", "episode_{}/observations", "episode_{}/actions", "observations"),
        ("a.h5", "episode_{}/observations/pixels", "episode_{}/actions", "pixels"),  # Minari
        ("a.h5", "run/{}/camera_1/color", "run/{}/action", "camera_1"),
        ("{}/trajectory.hdf5", "observations/rgb_images/camera_0", "actions", "camera_0"),
    ],
)
def test_episodes_are_found_by_structure(tmp_path, file, film, actions, camera):
    for episode in (10, 9):
        arrays = {film: clip(LENGTH, episode), actions: ACTIONS}
        aside = actions.rpartition("/")[0]
        arrays |= {
            f"{aside}/next_obs/top": clip(LENGTH),
            f"{aside}/obs/top_depth": clip(LENGTH),
            f"{aside}/obs/range": np.ones((LENGTH, SIZE, SIZE, 1), np.float32),
            f"{aside}/obs/points": np.ones((LENGTH, 64, 3), np.float32),
            f"{aside}/obs/poses": np.ones((LENGTH, 9, 4, 4)),
        }
        write_hdf5(
            tmp_path / file.format(episode), {k.format(episode): v for k, v in arrays.items()}
        )
    assert [list(source.views) for source in find_episodes(tmp_path)[1]] == [[camera]] * 2
    assert_shows(demos := list(opened(tmp_path)), clip(LENGTH, 9), clip(LENGTH, 10))
    np.testing.assert_array_equal(demos[1].actions, ACTIONS[:-1])


@pytest.mark.parametrize(
    "marks",
    [
        {"meta/episode_ends": [3, 8]},
        {"episode_lengths": [3, 5]},
        {"episode_index": [4] * 3 + [5] * 5},
        {"terminals": np.arange(8) == 7, "timeouts": np.arange(8) == 2},
    ],
)
def test_shared_arrays_are_cut_into_episodes(tmp_path, marks):
    write_hdf5(tmp_path / "a.h5", {"data/img": clip(8), "data/action": np.arange(8.0)} | marks)
    assert_shows(demos := list(opened(tmp_path)), clip(3), clip(5, first=3))
    assert demos[1].actions.tolist() == [[3], [4], [5], [6]]


def test_videos_stand_in_for_a_file_without_frames(tmp_path):
    write_hdf5(tmp_path / "trajectory.h5", {"traj_0/actions": ACTIONS})
    write_video(tmp_path / "0.mp4", clip(LENGTH))
    assert_shows(list(opened(tmp_path)), clip(LENGTH))


def four_demos(path, **labels):
    for index in range(4):
        arrays = {"obs/agentview_image": clip(LENGTH, index)}
        arrays |= {name.replace("__", "/"): values[index] for name, values in labels.items()}
        write_hdf5(path, {f"data/demo_{index}/{key}": array for key, array in arrays.items()})


SOLVED = np.outer([0, 1, 0, 1], np.arange(LENGTH) == 3)


@pytest.mark.parametrize(
    ("labels", "kept"),
    [
        ({"rewards": SOLVED}, [1, 3]),
        ({"rewards": SOLVED - 1}, [1, 3]),
        ({"infos__success": SOLVED > 0, "rewards": 1 - SOLVED}, [1, 3]),
        ({"success": [False, True, False, True]}, [1, 3]),
        ({"rewards": 0 * SOLVED}, [0, 1, 2, 3]),
        ({"rewards": np.arange(20.0).reshape(4, 5)}, [0, 1, 2, 3]),
    ],
)
def test_failed_demos_are_left_out(tmp_path, caplog, labels, kept):
    four_demos(tmp_path / "a.h5", **labels)
    assert starts(opened(tmp_path)) == kept
    assert ("Left out 2 of 4 demos: 2 that failed" in caplog.text) == (len(kept) == 2)
    assert len(opened(tmp_path, keep_failed=True)) == 4


def test_masks_and_attributes_choose_demos(tmp_path):
    four_demos(path := tmp_path / "a.h5")
    write_hdf5(path, {"mask/train": [b"demo_1", b"demo_2", b"demo_3"], "mask/better": [b"demo_0"]})
    with h5py.File(path, "a") as file:
        file["data/demo_2"].attrs["success"] = False
    assert starts(opened(path)) == [1, 3]
    assert starts(opened(path, split="better")) == [0]
    assert starts(opened(path, split="all")) == [0, 1, 3]
    with pytest.raises(UserError, match="one of: auto, all, better, train"):
        opened(path, split="valid")


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("film", ["observation/head_camera/rgb", "vision/cam_head/colors"])
def test_both_of_robotwins_layouts_and_colour_orders(tmp_path, film, marked):
    frames = clip(LENGTH)
    jpegs = padded(frames, comment="XPL-RGB1") if marked else padded(frames[..., ::-1])
    joints = np.arange(LENGTH + 1.0)[:, None] + [0, 0.1, 0.2, 0.3]
    parts = ["left_arm", "left_ee", "right_arm", "right_ee"]
    arrays = {f"action/{part}_joint_states": joints[1:, [i]] for i, part in enumerate(parts)}
    arrays = arrays if "vision" in film else {"joint_action/vector": joints[:-1]}
    write_hdf5(tmp_path / "episode0.hdf5", {film: jpegs} | arrays)
    assert_shows(demos := list(opened(tmp_path, camera="head_camera")), frames)
    np.testing.assert_array_equal(demos[0].actions, joints[1:-1])


def test_libero_demos_are_matched_on_their_task_file(tmp_path):
    for scene in (1, 2):
        write_hdf5(
            tmp_path / f"{scene}.hdf5",
            {"data/demo_0/obs/agentview_rgb": clip(LENGTH, scene)[:, ::-1]},
            problem_info=json.dumps({"language_instruction": "open the drawer"}),
            bddl_file_name=f"libero/bddl_files/libero_90/KITCHEN_SCENE{scene}_open_it.bddl",
        )

    def chosen(bddl):
        return starts(opened(tmp_path, live("libero_90/0", "open the drawer", bddl=bddl)))

    assert chosen("KITCHEN_SCENE2_open_it") == chosen("KITCHEN_SCENE2_open_the_drawer") == [2]
    with pytest.raises(UserError, match=r"KITCHEN_SCENE1_open_it.*not libero_90/0"):
        chosen("KITCHEN_SCENE3_open_it")


def test_a_folder_named_after_the_task_is_chosen(tmp_path):
    for first, task in enumerate(["adjust_bottle", "click_bell"]):
        write_hdf5(tmp_path / task / "data/episode0.hdf5", {"images": clip(LENGTH, first)})
    assert starts(opened(tmp_path, live("robotwin/click_bell", "click bell"))) == [1]


def test_demos_past_the_step_limit_are_warned_of(tmp_path, caplog):
    for steps in (200, 201):
        write_hdf5(tmp_path / f"{steps}.h5", {"images": np.zeros((steps + 1, 8, 8, 3), np.uint8)})
    opened(tmp_path / "200.h5", live("reach", "reach"))
    assert not caplog.text
    opened(tmp_path, live("reach", "reach"))
    assert "1 of 2 demos are longer than the limit of 200 steps" in caplog.text


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_replay_buffer_whole_zipped_and_incomplete(tmp_path, version):
    zarr = pytest.importorskip("zarr")
    group = zarr.open_group(path := tmp_path / "set/expert.zarr", mode="w", zarr_format=version)
    group.create_array("data/img", data=clip(8).astype(np.float32), chunks=(3, SIZE, SIZE, 3))
    group.create_array("data/action", data=np.arange(8.0)[:, None])
    group.create_array("meta/episode_ends", data=np.array([3, 8]))
    zipped = shutil.make_archive(tmp_path / "expert.zarr", "zip", path)
    for place in (path, path.parent, tmp_path / zipped):
        assert_shows(demos := list(opened(place)), clip(3), clip(5, first=3))
        assert demos[1].actions.tolist() == [[3], [4], [5], [6]]
    (path / "data/img" / ("1.0.0.0" if version == 2 else "c/1/0/0/0")).unlink()
    assert_shows(list(opened(path)), clip(3))
    assert_shows(list(opened(tmp_path / shutil.make_archive(zipped[:-4], "zip", path))), clip(3))
    (path / "data/img" / ("0.0.0.0" if version == 2 else "c/0/0/0/0")).unlink()
    with pytest.raises(UserError, match="data/img lacks some chunks"):
        opened(path)


def test_zarr_without_its_extra_names_it(tmp_path, monkeypatch):
    (tmp_path / "zarr.json").write_text("{}")
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(UserError, match=r"pip install '\.\[zarr\]'"):
        find_episodes(tmp_path)


def write_lerobot(root, texts, failed=(), **info):
    features = dict.fromkeys(["observation.images.depth", "observation.images.top"], "video")
    features |= {"next.success": "bool"}
    info |= {
        "codebase_version": "v2.1",
        "fps": 10,
        "chunks_size": 1000,
        "data_path": "{episode_index}.parquet",
        "video_path": "videos/{video_key}/{episode_index}.mp4",
        "features": {key: {"dtype": kind} for key, kind in features.items()},
    }
    rows = [{"episode_index": i, "length": LENGTH, "tasks": [t]} for i, t in enumerate(texts)]
    for index in range(len(texts)):
        write_video(root / f"videos/observation.images.top/{index}.mp4", clip(LENGTH, index))
        write_video(root / f"videos/observation.images.depth/{index}.mp4", clip(LENGTH, 20))
        flags = [False] * (LENGTH - 1) + [index not in failed]
        table = pyarrow.table({"episode_index": [index] * LENGTH, "next.success": flags})
        parquet.write_table(table, root / f"{index}.parquet")
    (root / "meta").mkdir()
    (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (root / "meta/info.json").write_text(json.dumps(info))


def test_a_partly_downloaded_lerobot_set_gives_what_is_there(tmp_path, caplog):
    write_lerobot(tmp_path, ["Push"] * 4)
    first, second, *others = sorted(tmp_path.glob("videos/*top/*"))
    first.write_text("version https://git-lfs.github.com/spec/v1\n")
    second.unlink()
    assert starts(opened(tmp_path)) == [2, 3]
    assert "Left out 2 of 4 episodes that are not downloaded" in caplog.text
    for path in others:
        path.unlink()
    with pytest.raises(UserError, match="git lfs pull"):
        opened(tmp_path)


def test_lerobots_labels_are_honoured(tmp_path):
    write_lerobot(tmp_path / "a", ["Push"] * 4, [1], splits={"train": "0:3", "test": "3:4"})
    write_lerobot(tmp_path / "b", ["Push"] * 2, [0, 1])
    assert starts(opened(tmp_path / "a")) == [0, 2]
    with pytest.raises(UserError, match="Every demo is labelled as failed"):
        opened(tmp_path / "b")
    (tmp_path / "a/0.parquet").write_bytes(b"PAR1")
    assert starts(opened(tmp_path / "a")) == [2]


@pytest.mark.parametrize(
    "mark",
    [
        {"info": {"is_depth_map": True}},
        {"info": {"video.is_depth_map": True}},
        {"info": {"has_audio": False}, "video_info": {"video.is_depth_map": True}},
    ],
)
def test_lerobots_depth_maps_are_not_cameras(tmp_path, mark):
    write_lerobot(tmp_path, ["Push"])
    (tmp_path / "videos/observation.images.depth").rename(tmp_path / "videos/range")
    info = json.loads((path := tmp_path / "meta/info.json").read_text())
    info["features"] = {"range": {"dtype": "video"} | mark} | info["features"]
    path.write_text(json.dumps(info))
    assert opened(tmp_path).cameras == ["top"]


def test_one_instruction_of_many_is_chosen_or_asked_for(tmp_path):
    write_lerobot(tmp_path, ["Put the nut on the peg", "Open the door.", "Close the door."])
    assert starts(opened(tmp_path, live("door-open", "door open"))) == [1]
    assembly = live("assembly", "assembly")
    with pytest.raises(UserError, match=r"'Put the nut on the peg'.*demos.task"):
        opened(tmp_path, assembly)
    assert starts(opened(tmp_path, assembly, task="the nut")) == [0]
    assert starts(opened(tmp_path, assembly, task="all")) == [0, 1, 2]
    with pytest.raises(UserError, match=r"No demo is of demos.task='hammer'"):
        opened(tmp_path, assembly, task="hammer")


NEW_FORMAT = """
import numpy as np
from subgoal_sac.datasets.sources import Source
from subgoal_sac.datasets.sources import View

NAME, RANK = "NumPy", 50

def read(root, files):
    films = {str(file): np.load(file) for file in files if file.suffix == ".npy"}
    return [Source(name, {"top": View(f.__len__, f.__iter__)}) for name, f in films.items()]
"""


def test_a_new_format_is_one_file(tmp_path, monkeypatch):
    (tmp_path / "numpy_files.py").write_text(NEW_FORMAT)
    np.save(tmp_path / "demo.npy", clip(LENGTH))
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    assert_shows(list(opened(tmp_path)), clip(LENGTH))
