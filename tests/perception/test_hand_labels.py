"""Labels by render and compare, against the poses that real robosuite had."""

import logging

import cv2
import numpy as np
import pytest

from subgoal_sac.config import Config, Job
from subgoal_sac.core import seeds
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.perception.hand.labels import hand_labels, own_hand
from subgoal_sac.training.setup import warm_up

pytestmark = pytest.mark.slow

FRAMES, LATE = 40, 4


def labelled(camera, steps, spoil):
    """The labels of an expert's video and of those that `spoil` makes of it, and its true poses."""
    config = Config(num_seed_steps=steps, render={"camera": camera})
    job = Job(env_name="Stack", experiment_name="labels", seed=100, config=config)
    with EnvPool(job.config.env_settings("Stack"), 1, 1) as pool:
        episodes = warm_up.random_episodes(job, pool, None)
        (demo,) = pool.demonstrate([seeds.start(seeds.Stream.DEMO_START, 0)])
    robot, fingers = warm_up.study_robot(job, episodes)
    times = np.linspace(0, len(demo.frames) - 1, FRAMES).astype(int)
    video = demo.frames[times]
    demos = np.stack([video, *spoil(video)])
    model = own_hand(episodes, robot.pose_map, fingers, np.random.default_rng(0))
    labels = model and hand_labels(demos, {2: video[0]}, model, episodes, robot.pose_map)
    return labels, robot.pose_map, demo.low_dim[times, :10], video


def blurred_and_late(video):
    small = (cv2.resize(frame, (84, 84), interpolation=cv2.INTER_AREA) for frame in video)
    dim = np.stack([cv2.resize(frame, (112, 112)) for frame in small]) * 0.9
    return dim.astype(np.uint8), video[np.arange(FRAMES).clip(LATE)]


def test_warm_up_alone_gives_labels_within_a_centimetre_or_two_of_blurred_and_late_videos_too():
    labels, pose_map, proprio, video = labelled("agentview", 2000, blurred_and_late)
    found, true = pose_map.in_raw_units(labels.poses), pose_map.continuous(proprio)
    misses = np.linalg.norm((found - true)[:, LATE:, :3], axis=2).mean(1)
    assert (misses < [0.012, 0.025, 0.012]).all(), misses
    assert np.abs(found - true)[0, :, 3:6].mean() < np.radians(3)
    assert ((found[0, :, -1] > 0.4) == (true[:, -1] > 0.65)).mean() > 0.85

    red, green, _ = video[0].transpose(2, 0, 1).astype(int)
    cubes = np.abs(red - green) > 50
    assert labels.worked_on[cubes].mean() > 0.9 and labels.worked_on.mean() < 0.5


def test_a_camera_that_moves_leaves_the_labels_to_regression(caplog):
    with caplog.at_level(logging.INFO):
        assert labelled("robot0_eye_in_hand", 800, lambda _: [])[0] is None
    assert "so poses are read by regression" in caplog.text
