"""Which episodes a run takes, and when it refuses to guess."""

import json
import os
import zipfile
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from common import SLIDER
from demo_files import clip, live, opened, starts, write_picture, write_video

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.demo_sets import open_demos
from subgoal_sac.datasets.readers import find_episodes

BOWLS = [
    "pick up the black bowl between the plate and the ramekin and place it on the plate",
    "pick up the black bowl from table center and place it on the plate",
    "pick up the black bowl on the cookie box and place it on the plate",
]


def libero(text, scene=""):
    return live("libero_90/0", text, bddl=scene + text.replace(" ", "_"))


def save(root, *names):
    for first, name in enumerate(names):
        write_video(root / f"{name}.mp4", clip(4, first))


def with_texts(*texts):
    """A set whose files state their instructions."""

    def write(root):
        for first, text in enumerate(texts):
            with h5py.File(root / f"{first}.hdf5", "w") as file:
                file["data/demo_0/obs/top_image"] = clip(4, first)
                file["data"].attrs["problem_info"] = json.dumps({"language_instruction": text})
                file["data"].attrs["macros_image_convention"] = "opencv"
        return root

    return write


@pytest.mark.parametrize(
    "layout",
    ["{name:.50}/{e}", "{name:.40}_{e}", "2025_12_31-10_12_47--episode={e}--task={name:.50}"],
)
def test_names_that_are_cut_short_find_their_task(tmp_path, layout):
    save(tmp_path, *(layout.format(name=t.replace(" ", "_"), e=e) for e, t in enumerate(BOWLS)))
    for index, text in enumerate(BOWLS):
        assert starts(opened(tmp_path, libero(text))) == [index]
        assert starts(opened(tmp_path, task=text)) == [index]
    with pytest.raises(UserError, match=r"The demos say .*Check --env_name"):
        opened(tmp_path, libero("pick up the black bowl on the stove and place it on the plate"))


def test_a_whole_shorter_task_is_not_a_cut_name(tmp_path):
    save(tmp_path, "close_the_top_drawer_of_the_cabinet/0")
    with pytest.raises(UserError, match="The demos say"):
        opened(tmp_path, libero("close the top drawer of the cabinet and put the bowl on it"))


def test_a_folder_of_another_scene_is_refused(tmp_path):
    save(tmp_path, "KITCHEN_SCENE1_open_the_top_drawer/0")
    with pytest.raises(UserError, match=r"The demos show .*KITCHEN_SCENE1"):
        opened(tmp_path, libero("open the top drawer", "KITCHEN_SCENE2_"))


@pytest.mark.parametrize(
    ("names", "simulator", "options"),
    [
        (["fold_the_towel/0", "wipe_the_table/0"], live("Lift", "lift"), {}),
        (["fold_the_towel/0", "wipe_the_table/0"], None, {}),
        (["door-open/0", "hammer/0"], None, {}),
        (["door-open/0", "hammer/0"], live(SLIDER, "slider"), {}),
        (["push_the_red_mug/0", "push_the_blue_mug/0"], live(SLIDER, "push"), {}),
        (["push_the_red_mug/0", "push_the_blue_mug/0"], None, {"task": "mug"}),
    ],
)
def test_several_tasks_are_never_mixed(tmp_path, names, simulator, options):
    save(tmp_path, *names)
    with pytest.raises(UserError, match=r"several tasks.*demos.task"):
        opened(tmp_path, simulator, **options)
    assert len(opened(tmp_path, simulator, task="all")) == 2


def test_wordings_of_one_task_can_be_listed_and_sittings_need_not_be(tmp_path):
    with_texts("Grab the cube", "Open the door", "Raise the block")(tmp_path)
    assert starts(opened(tmp_path, task="cube | block")) == [0, 2]
    save(tmp_path / "videos", "lift_ph/0", "lift_mh/0", "open_door/0")
    assert sorted(starts(opened(tmp_path / "videos", live("Lift", "lift")))) == [0, 1]


@pytest.mark.parametrize(
    ("simulator", "other", "same"),
    [
        (libero(BOWLS[0]), BOWLS[1], BOWLS[0].capitalize() + "."),
        (live("door-open", "door open"), "Close the door.", "Swing the safe's door wide"),
        (live("door-open", "door open"), "Open the drawer", "Open the closed door"),
        (
            live("door-open", "door open"),
            "Do not open the door",
            "pull the handle to open the door",
        ),
        (live("assembly", "assembly"), "Turn the dial", "Pick up the nut and place it on the peg"),
    ],
)
def test_another_instruction_is_refused_and_a_paraphrase_is_not(tmp_path, simulator, other, same):
    with pytest.raises(UserError, match=r"The demos say .*demos.task=all"):
        opened(with_texts(other)(tmp_path), simulator)
    assert len(opened(with_texts(same)(tmp_path), simulator)) == 1


@pytest.mark.parametrize("name", ["failures/0", "a/0--success=False", "a/0_success=0"])
def test_demos_that_all_failed_are_refused(tmp_path, name):
    save(tmp_path, name)
    path = (tmp_path / name).parent
    with pytest.raises(UserError, match=r"Every demo .*keep_failed=true"):
        opened(path)
    assert len(opened(path, keep_failed=True)) == 1


@pytest.mark.parametrize("days", [1, 3])
@pytest.mark.parametrize("serials", [["11110001", "22220002"], ["CL8H74100BB", "DK2X91207AC"]])
def test_serial_numbers_are_cameras_and_stereo_copies_are_not_episodes(tmp_path, serials, days):
    for day in range(days):
        for index, serial in enumerate(serials):
            frames = 255 - clip(5) if index else clip(5, day)
            folder = tmp_path / f"Mon_Mar__4_09:1{day}:02_2024/recordings/MP4"
            write_video(folder / f"{serial}.mp4", frames)
            write_video(folder / f"{serial}-stereo.mp4", np.concatenate([frames] * 2, axis=2))
    assert [list(source.views) for source in find_episodes(tmp_path)[1]] == [serials] * days
    assert starts(opened(tmp_path)) == list(range(days))


@pytest.mark.parametrize("numbers", [(10000001, 10000002), (1700000000, 1700009999)])
def test_seeds_and_times_are_not_serial_numbers(tmp_path, numbers):
    for index, number in enumerate(numbers):
        write_video(tmp_path / f"{number}.mp4", 255 - clip(5) if index else clip(5))
    assert len(opened(tmp_path)) == 2


def write_hdf5(path, frames):
    with h5py.File(path, "w") as file:
        file["data/demo_0/obs/top_image"] = frames


def write_pictures(path, frames):
    for index, frame in enumerate(frames):
        write_picture(path.with_stem(str(index)), frame)


@pytest.mark.parametrize("kept", [0, 0.6])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("{}.mp4", write_video),
        ("episode_{}/a.mp4", write_video),
        ("{}.hdf5", write_hdf5),
        ("{}/0.png", write_pictures),
        ("{}/2.png", write_pictures),
    ],
)
def test_a_damaged_file_gives_way_to_the_next(tmp_path, caplog, name, write, kept):
    for index in range(3):
        write(tmp_path / name.format(index), clip(4, index))
        if name.startswith("episode"):
            write(tmp_path / f"episode_{index}/b.mp4", 255 - clip(4))
    path = tmp_path / name.format(0)
    os.truncate(path, int(kept * path.stat().st_size))
    demos = opened(tmp_path, episodes=2)
    assert (starts(demos), demos.left_out) == ([1, 2], {"that cannot be read": 1})
    assert f"Cannot read {path}" in caplog.text


def test_a_broken_link_loses_only_its_own_episode(cli, tmp_path):
    write_hdf5(path := tmp_path / "merged.hdf5", clip(4))
    with h5py.File(path, "a") as file:
        file["data/demo_1"] = h5py.ExternalLink("gone.hdf5", "data/demo_0")
    report = json.loads(cli("inspect", path, "--json").out)
    assert (report["episodes"], report["used"]["episodes"], report["problems"]) == (1, 1, [])
    assert "data/demo_1 is a link" in report["damaged"][0]


def test_an_image_codec_of_zarr_is_named_with_what_to_install(tmp_path):
    pytest.importorskip("zarr")
    array = {"zarr_format": 2, "order": "C", "filters": None, "fill_value": 0, "dtype": "|u1"}
    array |= {"shape": [2, 8, 8, 3], "chunks": [1, 8, 8, 3], "compressor": {"id": "imagecodecs_x"}}
    with zipfile.ZipFile(tmp_path / "a.zarr.zip", "w") as store:
        store.writestr(".zgroup", '{"zarr_format": 2}')
        store.writestr("img/.zarray", json.dumps(array))
    with pytest.raises(UserError, match=r"imagecodecs_x.*pip install imagecodecs-numcodecs"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("reader", "my_demo_reader:npy_files"),
        ("task", "open"),
        ("split", "all"),
        ("keep_failed", True),
        ("camera", "states"),
        ("crop", "none"),
        ("flip", "vertical"),
        ("swap_colours", True),
    ],
)
def test_keys_for_reading_demos_need_a_path(key, value):
    with pytest.raises(UserError, match=f"Set demos.path, or leave out demos.{key}"):
        open_demos(Config(demos={key: value}), SimpleNamespace())


def test_keys_for_stored_frames_are_refused_where_frames_are_drawn(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["data/demo_0/states"] = np.zeros((4, 32))
    with pytest.raises(UserError, match=r"demos\.flip would do nothing"):
        opened(tmp_path, live("Lift", "lift"), flip="vertical")


@pytest.mark.slow
def test_commands_honour_or_refuse_typed_keys(cli):
    record = "record", "--env_name=door-open", "--config.render.image_size=32", "--out=ours"
    assert "Leave out demos.flip" in cli(*record, "--config.demos.flip=both").err
    assert "only one of them" in cli(*record, "--episodes=2", "--config.demos.episodes=1").err
    assert "1 demos are in" in cli(*record, "--config.demos.episodes=1").out
    assert "Give one path" in cli("inspect", "ours", "--config.demos.path=other").err
    clone = "clone", "--env_name=door-open", "--out=a.pt", "--config.demos.use_actions=false"
    assert "Leave out demos.use_actions" in cli(*clone).err
    assert not Path("a.pt").exists()
