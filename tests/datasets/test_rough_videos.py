"""Videos from a camera that stood elsewhere, with idle ends, late starts and failures."""

import logging
from itertools import cycle

import my_simulator
import numpy as np
import pytest
import yaml
from tabletop import SIZE, episode, live, moved, opened, scenery
from toy import BLIND, small

from subgoal_sac import api
from subgoal_sac.core.states import from_state
from subgoal_sac.core.tensor_files import as_arrays
from subgoal_sac.datasets.endings import without_idle_ends
from subgoal_sac.datasets.late_starts import LateStarts, lead_in, missing_start
from subgoal_sac.datasets.likeness import Firsts
from subgoal_sac.datasets.matching import mismatches
from subgoal_sac.perception.appearance import changed, lighting_offset
from subgoal_sac.runs.checkpoints import Checkpoints
from subgoal_sac.runs.saved_models import load_models
from subgoal_sac.training.planner_trainer import PlannerTrainer

VIDEOS = [episode(seed) for seed in range(10)]
SHIFT = np.float32([[1, 0, 4], [0, 1, -3]])


def test_an_aligned_set_is_left_as_it_is():
    demos = opened(VIDEOS)
    np.testing.assert_array_equal([demo.frames for demo in demos], VIDEOS)
    assert (demos.late, demos.left_out, mismatches(demos, demos.live)) == ([], {}, [])


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_moved_view_is_aligned_and_its_offset_is_told(caplog, mirrored):
    caplog.set_level(logging.INFO, "subgoal_sac")
    demos = opened([moved(video, SHIFT)[:, :, :: -1 if mirrored else 1] for video in VIDEOS[:4]])
    error = np.abs(next(iter(demos)).frames.astype(int) - VIDEOS[0])
    assert error[:, 5:-5, 5:-5].mean() < 1
    assert "5.0 px off" in caplog.text and mismatches(demos, demos.live) == []
    assert demos.corrections == ({"flip": "horizontal"} if mirrored else {})


def test_a_view_that_cannot_be_aligned_is_refused_with_its_distance():
    demos = opened([moved(video, np.float32([[1, 0, 51], [0, 1, 43]])) for video in VIDEOS[:4]])
    (problem,) = mismatches(demos, demos.live)
    assert "cannot be aligned" in problem and "over 28 px off" in problem


@pytest.mark.parametrize("background", [scenery(), np.full((SIZE, SIZE, 3), 200, np.uint8)])
def test_a_robot_that_is_on_its_way_does_not_pass_for_a_moved_camera(background):
    videos = [episode(seed, background)[3:] for seed in range(4)]
    demos = opened(videos, live(background), flip="none")
    np.testing.assert_array_equal([demo.frames for demo in demos], videos)
    assert len(demos.late) == 4


def test_late_videos_are_named_and_kept():
    demos = opened([video[4 * (index % 2) :] for index, video in enumerate(VIDEOS[:6])])
    assert (len(demos), demos.late) == (6, ["demo 1", "demo 3", "demo 5"])
    assert mismatches(demos, demos.live) == []


def test_no_video_is_late_where_the_robot_may_begin_anywhere():
    rng, toy = np.random.default_rng(0), my_simulator.Reach()
    toy.reset(seed=0)

    def video():
        start, step = rng.uniform(0.2, 0.8, 2), rng.normal(0, 0.02, 2)
        return np.stack([toy.render() for toy.finger in start + step * np.arange(12)[:, None]])

    videos, live = [video() for _ in range(12)], Firsts(np.stack([video()[0] for _ in range(16)]))
    assert not any(map(LateStarts(videos, live).is_late, videos))


def test_a_late_video_gets_the_start_that_it_lacks_and_no_ghost_of_the_robot():
    firsts, late = np.stack([episode(seed)[0] for seed in range(40)]), np.stack(VIDEOS)[:, 4]
    assert changed(late[0], VIDEOS[0][0]).sum() > 100
    assert not changed(missing_start(late, firsts)[0], VIDEOS[0][0]).any()
    offset = lighting_offset((0.8 * late).astype(np.uint8), firsts)
    assert np.abs(offset + 0.2 * np.median(firsts, axis=0))[:55].max() < 16


def test_a_late_path_is_led_in_from_the_start_at_its_own_pace():
    path = np.outer(np.arange(10.0), [1, 2])
    np.testing.assert_allclose(lead_in(path[3:], path[0], np.ones(2)), path[:3])


def test_videos_that_stop_short_are_left_out_by_name(caplog):
    videos = [video[:10] if index in (2, 7) else video for index, video in enumerate(VIDEOS)]
    kept = [source.name for source in opened(videos).sources]
    assert kept == [f"demo {index}" for index in (0, 1, 3, 4, 5, 6, 8, 9)]
    assert "demo 7 does not finish the task" in caplog.text
    assert len(opened(videos, keep_failed=True)) == 10


def test_a_video_whose_hand_comes_back_less_far_than_the_others_is_kept():
    returning = [np.r_[v[:10], v[8 : 6 if i == 2 else 1 : -1]] for i, v in enumerate(VIDEOS)]
    assert len(opened(returning)) == 10


@pytest.mark.parametrize("also_live", [True, False])
def test_a_demo_whose_object_is_hidden_is_odd_only_if_no_live_start_hides_it(also_live):
    hidden = np.where((VIDEOS[9] == (20, 220, 20)).all(-1, keepdims=True), scenery(), VIDEOS[9])
    starts = [hidden[:1] if also_live and seed == 9 else episode(seed)[:1] for seed in range(16)]
    simulator, shown = live(), cycle(starts)
    simulator.first_views = lambda *_: next(shown)
    demos = opened([*VIDEOS[:2], hidden], simulator)
    demos.named = False
    assert len(list(demos.usable())) == 2 + also_live


def test_a_set_with_no_one_ending_loses_nothing():
    assert len(opened([video[: 2 + 2 * index] for index, video in enumerate(VIDEOS)])) == 10


def test_idle_ends_are_trimmed_though_the_sensor_is_noisy():
    padded = np.pad(VIDEOS[0], [(6, 9), (0, 0), (0, 0), (0, 0)], mode="edge")
    noisy = (padded + np.random.default_rng(0).normal(0, 5, padded.shape)).clip(0, 255)
    assert without_idle_ends(noisy.astype(np.uint8)).tolist() == [0, *range(7, 26)]


@pytest.mark.slow
@pytest.mark.parametrize("on_time", [0, 3])
def test_a_run_turns_late_videos_upright_and_leads_them_in_from_the_robots_start(tmp_path, on_time):
    table = scenery()[:64, :64]

    class OnATable(my_simulator.Reach):
        def render(self):
            return np.minimum(super().render(), table)

    for seed in range(6):
        frames = np.minimum(my_simulator.demo(seed), table)
        np.save(tmp_path / f"{seed}.npy", frames[6 * (seed >= on_time) :, ::-1])
    config = small(tmp_path) | BLIND | {"demos.reader": "my_demo_reader:npy_files", "cores": 1}
    config |= {"num_seed_steps": 600, "num_train_steps": 600, "episode_length": 60}
    run = api.train(OnATable, demos=tmp_path, config=config)
    record = yaml.safe_load((run.folder / "config.yaml").read_text())["run"]
    assert record["demo_corrections"] == {"gym/own": {"flip": "vertical"}}
    (task,) = from_state(
        PlannerTrainer, as_arrays(Checkpoints(run.folder).newest()["practice"])
    ).tasks
    assert list(task.late) == list(range(on_time, 6))
    models = load_models(run.folder, False, "cpu")[1]
    starts = models.robot.pose_map.in_raw_units(models.tasks[0].prior.paths[:, 0])
    np.testing.assert_allclose(starts[on_time:], 0.5, atol=0.01)
    np.testing.assert_allclose(starts[:on_time], 0.5, atol=1 / 64, err_msg="read to a pixel")
