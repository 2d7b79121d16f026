"""The check against the camera. `benchmarks/camera_check.py` measures its rates."""

import functools
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from common import SLIDER
from demo_files import write_video
from users_code import Slider

from subgoal_sac.config import Config, DemosConfig
from subgoal_sac.core.images import square
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.datasets.demo_sets import open_demos
from subgoal_sac.datasets.demos import Demos
from subgoal_sac.datasets.matching import mismatches
from subgoal_sac.datasets.sources import Source, View
from subgoal_sac.envs.pool import EnvPool

pytestmark = pytest.mark.slow


def check(firsts, live):
    sources = [
        Source(f"demo {index}", {"video": View(lambda: 2, functools.partial(iter, [frame]))})
        for index, frame in enumerate(firsts)
    ]
    return " ".join(mismatches(Demos(sources, DemosConfig(), 112, live), live))


def stock_firsts(task, count):
    """With shadows and at another size, as a user's are."""
    settings = Config(render={"quality": "stock", "image_size": 160}).env_settings(task)
    with EnvPool(settings, 1, 1) as pool:
        return np.concatenate([pool.first_views(start, settings.cameras) for start in range(count)])


def test_a_nearly_symmetric_scene_is_told_from_its_mirror_image():
    pytest.importorskip("robosuite")
    with EnvPool(Config().env_settings("Stack"), 1, 1) as live:
        for firsts in np.split(stock_firsts("Stack", 20), 4):
            assert check(firsts, live) == ""
            assert "flip=horizontal" in check(firsts[:, :, ::-1], live)


@pytest.fixture(scope="module")
def door():
    """A live door-open, first frames of it as a user has them, and those of another task."""
    with EnvPool(Config().env_settings("door-open"), 1, 1) as live:
        yield live, stock_firsts("door-open", 5), stock_firsts("assembly", 5)


def taken(root, live, videos, **options):
    for name, frame in videos.items():
        write_video(root / f"{name}.mp4", np.stack([frame, frame]))
    return open_demos(Config(demos={"path": str(root), **options}), live)


def test_another_tasks_objects_are_refused(door, caplog):
    live, own, other = door
    assert (check(own, live), caplog.text) == ("", "")
    assert "another task" in check(other, live)
    assert check(own[:1], live) == "" and "from under 3 demos" in caplog.text


def test_demos_that_show_something_else_are_left_out(door, tmp_path):
    live, own, other = door
    frames = [*other[:3], np.rot90(own[0]), *own]
    demos = taken(tmp_path, live, dict(enumerate(frames)))
    assert [Path(source.name).stem for source in demos.sources] == list("45678")


def test_the_camera_is_found_in_a_grid_and_turned_upright(door, tmp_path):
    live, own, _ = door
    noise = np.random.default_rng(0).integers(256, size=own.shape[1:], dtype=np.uint8)
    videos = {index: np.hstack([noise, frame[::-1, ::-1]]) for index, frame in enumerate(own)}
    demos = taken(tmp_path, live, videos)
    assert demos.corrections == {"crop": "160,0,160,160", "flip": "both"}
    error = next(iter(demos)).frames[0].astype(int) - square(own[0], 112)
    assert np.abs(error).mean() < 6
    assert taken(tmp_path, live, {}, check=False).corrections == {}


def test_cameras_that_stand_side_by_side_in_a_video_each_get_their_own_part(tmp_path):
    with EnvPool(Config(render={"camera": "corner4,hand"}).env_settings("door-open"), 1, 1) as live:
        views = [live.first_views(start, live.settings.cameras) for start in range(5)]
        demos = taken(tmp_path, live, {i: np.hstack(x[::-1])[::-1] for i, x in enumerate(views)})
    assert demos.corrections == {"camera": "panel_2,panel_1", "flip": "vertical"}
    assert np.abs(next(iter(demos)).frames[0].astype(int) - np.hstack(views[0])).mean() < 6


def test_the_camera_is_found_among_others_with_no_telling_name(door, tmp_path):
    live, own, _ = door
    videos = {f"episode_{index}/cam_1": frame for index, frame in enumerate(own)}
    videos |= {f"episode_{index}/cam_0": np.rot90(frame) for index, frame in enumerate(own)}
    assert taken(tmp_path, live, videos).cameras == ["cam_1"]


def test_it_says_what_it_cannot_tell(caplog):
    frame = np.zeros((112, 112, 3), np.uint8)
    frame[20:50, 30:82] = 200
    live = SimpleNamespace(
        settings=Config().env_settings(SLIDER),
        spec=EnvSpec(np.zeros(1), np.ones(1), cameras=["render"]),
        first_views=lambda start, cameras: [frame],
    )
    assert check([frame], live) == ""
    for doubt in ("are mirrored", "red and blue are swapped", "every episode begins alike"):
        assert doubt in caplog.text


def test_inspect_shows_what_a_run_would_use(cli):
    env = Slider()
    for seed, name in enumerate(["train/0", "train/1", "train/2", "train/3_failed", "val/0"]):
        env.reset(seed=seed)
        frames = [env.render()]
        env.step(np.float32([6, 0]))
        write_video(Path(f"set/{name}.mp4"), np.stack([*frames, env.render()]))
    result = cli("inspect", "set", f"--env_name={SLIDER}", "--json", "--config.demos.episodes=2")
    report = json.loads(result.out)
    assert (result.code, report["episodes"]) == (0, 5)
    assert report["used"] == {
        "episodes": 2,
        "frames": 4,
        "cameras": ["video"],
        "actions": False,
        "names": ["set/train/0.mp4", "set/train/1.mp4"],
        "left_out": {
            "outside the split 'train' (demos.split)": 1,
            "that failed (demos.keep_failed)": 1,
            "past demos.episodes": 1,
        },
    }
    assert report["warnings"][0].startswith("Left out 2 of 5 demos")
