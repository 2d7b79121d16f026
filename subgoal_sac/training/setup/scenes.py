"""What set-up finds in each task's scene: keypoints, a labeller, and labels that need none."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from subgoal_sac.config import Job
from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.tasks import Body
from subgoal_sac.datasets.demo_sets import DemoSet
from subgoal_sac.datasets.late_starts import missing_start
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.models.learned import Models
from subgoal_sac.perception import scene
from subgoal_sac.perception.appearance import appearance_offset, lighting_offset
from subgoal_sac.perception.appearance_filter import fit_appearance
from subgoal_sac.perception.hand.labels import hand_labels, own_hand
from subgoal_sac.perception.heading_training import with_heading
from subgoal_sac.perception.keypoints import Detector
from subgoal_sac.perception.outline_training import fit_outlines
from subgoal_sac.perception.own_frames import OwnFrames
from subgoal_sac.robots.robot import Robot
from subgoal_sac.training.setup import warm_up
from subgoal_sac.training.setup.inheritance import Inheritance
from subgoal_sac.training.task_demos import TaskDemos
from subgoal_sac.video_planner.label_trials import LabelTrials
from subgoal_sac.video_planner.object_labels import (
    guessed_labels,
    object_tracks,
    shows_another_robot,
)
from subgoal_sac.video_planner.retargeting import involved_keypoints

log = logging.getLogger(__name__)


def study_scenes(
    job: Job,
    models: Models,
    calibration: warm_up.Calibration,
    sets: Sequence[DemoSet],
    pools: Sequence[EnvPool],
    episodes: Sequence[Episode],
    source: Inheritance | None,
) -> tuple[Models, list[TaskDemos]]:
    """Returns models with each task's keypoints and labeller, and the demos to be labelled."""
    config, robot, encode = job.config, calibration.robot, models.encoder.frozen.maps
    device = models.encoder.frozen.device
    tasks, labellers = [], []
    for index, (demo_set, pool) in enumerate(zip(sets, pools, strict=True)):
        own = [episode for episode in episodes if episode.task == index]
        videos = [np.stack(episode.frames) for episode in own]
        poses = [robot.pose_map(np.stack(episode.proprio)).astype(float) for episode in own]
        firsts, frames = warm_up.first_frames(job, pool), np.stack(demo_set.frames_to_label)
        foreign = shows_another_robot(config, frames, videos)
        if foreign:
            task = TaskDemos(
                frames, fit_appearance(frames[:, 0], lighting_offset(frames[:, 0], firsts))
            )
        elif config.demos.path:
            task = _task_demos(frames, demo_set.late, firsts, pool, robot)
        else:
            task = TaskDemos(frames, None)
        tasks.append(task)
        demos = _on_time(task)

        fingers, hand_model = calibration.fingers, None
        worked_on = np.ones(firsts.shape[1:3], np.float32)
        if fingers is not None and job.body is Body.HAND_WITH_WRIST:
            rng = seeds.generator(seeds.Stream.HAND_MODEL, job.seed, index)
            if (hand_model := own_hand(own, robot.pose_map, fingers, rng)) and not foreign:
                task.poses, fingers, worked_on = hand_labels(
                    frames, task.late, hand_model, own, robot.pose_map
                )
        labeller = scene.new_labeller(demos, encode, source.labeller if source else None)
        labellers.append(replace(labeller, fingers=fingers))
        if source:
            task.own = OwnFrames.borrowed_from([source.frames])

        detector: Detector
        count = config.keypoints.count
        if not foreign and (outlines := fit_outlines(videos, poses, firsts, encode, count)):
            hand, detector = outlines
            task.poses = np.stack([hand.read(demo, encode) for demo in task.live_frames])
            task.picture = hand.picture
            log.info("The object may face any way, so it and the hand are read by outline.")
        else:
            rng = seeds.generator(seeds.Stream.KEYPOINTS, job.seed, index)
            detector = scene.fit_detector(
                firsts, demos, videos, encode, config.keypoints, rng, worked_on, foreign, device
            )
            if foreign:
                tracks = object_tracks(detector, demos, firsts, encode)
                guesses = guessed_labels(
                    demos, tracks, videos, poses, robot, hand_model, detector, encode
                )
                task.trials, task.poses = LabelTrials(guesses), guesses[0]
                kept = detector.on_objects & involved_keypoints(tracks)
                task.tracks = np.where(kept[:, None], tracks, np.nan)
                detector = detector._replace(on_objects=kept)
            else:
                detector = with_heading(detector, firsts, demos, encode)
        models = models.with_task(index, detector=detector)
    return replace(models, labellers=labellers), tasks


def _task_demos(
    frames: Array, late: Array, firsts: Array, pool: EnvPool, robot: Robot
) -> TaskDemos:
    """Of a user's videos. `firsts` are the live camera's first frames."""
    if late.all():
        appearance = fit_appearance(frames[:, 0], lighting_offset(frames[:, 0], firsts))
    else:
        appearance = fit_appearance(frames[~late, 0], appearance_offset(frames[~late, 0], firsts))
    if not late.any():
        return TaskDemos(frames, appearance)
    starts = missing_start(appearance.as_live(frames[:, 0]), firsts)
    pose = robot.pose_map(pool.first_proprio(seeds.start(seeds.Stream.DEMO_START, 0)))
    return TaskDemos(frames, appearance, {int(i): starts[i] for i in np.flatnonzero(late)}, pose)


def _on_time(task: TaskDemos) -> Array:
    """The demos that keypoints are fitted on. A robot that is elsewhere passes for an object."""
    if len(task.late) < len(task.frames):
        return np.delete(task.live_frames, list(task.late), axis=0)
    demos = task.live_frames.copy()
    demos[:, 0] = list(task.late.values())
    return demos
