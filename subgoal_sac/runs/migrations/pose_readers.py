"""Gives a run of version 5 its labellers. It kept none of its own frames, so they learn from the
demos, with the poses that the run's paths give those."""

from dataclasses import replace
from typing import Any

import numpy as np

from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array, interpolate
from subgoal_sac.core.states import to_state
from subgoal_sac.models.learned import Models
from subgoal_sac.perception import scene
from subgoal_sac.perception.appearance_filter import as_live, fit_appearance
from subgoal_sac.perception.own_frames import OwnFrames

Stored = dict[str, Any]


def with_labellers(models: Models, readers: list[Stored], practice: Stored | None) -> Models:
    """It upgrades each task of `practice` too."""
    for index, (task, reader) in enumerate(zip(models.tasks, readers, strict=True)):
        stored: Stored = practice["tasks"][index] if practice else {}
        demos, appearance = stored.get("frames", task.clips), None
        if stored.get("appearance"):
            offset = demos[:, 0].mean(0) - task.clips[:, 0].mean(0)
            demos = as_live(demos, appearance := fit_appearance(demos[:, 0], offset))
        poses = [_poses(models, index, *each) for each in enumerate(demos[: len(task.clips)])]
        own = OwnFrames.borrowed_from([OwnFrames(list(demos[: len(poses)]), poses)])
        labeller = scene.new_labeller(demos, models.encoder.frozen.maps)
        models = models.with_labeller(
            index, labeller := replace(labeller, fingers=reader["fingers"])
        )
        videos = [models.for_labeller(index, video) for video in own.videos]
        rng = seeds.generator(seeds.Stream.LABELLER, index)
        models = models.with_labeller(
            index, labeller.fitted(videos, own.poses, demos.shape[2], rng)
        )
        stored |= {"appearance": appearance and appearance._asdict(), "own": to_state(own)}
        stored["unlearned"] = False
    return models


def keyframe_rows(frames: Array, clip: Array) -> Array:
    """Which of a demo's frames are its keyframes."""
    rows = [np.abs(frames.astype(np.int16) - each).sum((1, 2, 3)).argmin() for each in clip]
    return np.maximum.accumulate(rows)


def _poses(models: Models, index: int, demo: int, frames: Array) -> Array:
    task, dynamics = models.tasks[index], models.robot.dynamics
    assert task.prior and dynamics
    rows = keyframe_rows(frames, task.clips[demo])
    poses = interpolate(
        task.prior.paths[demo], np.interp(range(len(frames)), rows, task.prior.times)
    )
    if dynamics.gripper.size:  # from a command to the reading that goes with it
        poses[:, -1] = dynamics.gripper[(poses[:, -1] > 0.5).astype(int)]
    return poses.astype(np.float32)
