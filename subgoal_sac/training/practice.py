"""Online data collection: the robot's own episodes label the demos, and improve its plans."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from subgoal_sac.agents.policy import Policy
from subgoal_sac.assembly import TaskModel
from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import POSITION
from subgoal_sac.imitation import demo_actions
from subgoal_sac.imitation.behaviour_cloning import Examples
from subgoal_sac.perception.appearance import without_offset
from subgoal_sac.perception.keypoints import keypoint_track
from subgoal_sac.perception.pose_reader import MAX_POSE_FRAMES, Film
from subgoal_sac.perception.silhouettes import Silhouettes
from subgoal_sac.training.improvement import Improvement
from subgoal_sac.utils import timing
from subgoal_sac.utils.tensor_files import as_arrays
from subgoal_sac.video_planner.modes import find_modes
from subgoal_sac.video_planner.prior import Prior
from subgoal_sac.video_planner.timeline import Timeline, timeline

UNFAMILIAR = 0.15  # an uncertainty of the labels at which labelling goes on after practice
UNCERTAINTY_DEMOS = 8


@dataclass
class TaskPractice:
    frames: Array  # [demos, frames, height, width, 3] evenly spaced through each demo
    offset: Array  # [height, width, 3] by which they differ from the live camera's
    labels: Array | None = None  # [demos, time, pose] the paths, before they are improved
    improvement: Improvement = field(default_factory=Improvement)
    labelling: bool = True
    _encoded: list[tuple[Film, Array]] = field(default_factory=list)  # with their keypoint tracks

    def encoded(self, policy: Policy, task: int) -> list[tuple[Film, Array]]:
        reader, detector = policy.readers[task], policy.tasks[task].detector
        for filmed in self.frames[len(self._encoded) :]:
            frames = without_offset(filmed, self.offset)
            maps = list(policy.encoder.frozen.maps(frames))
            track = keypoint_track(detector, maps) if detector else np.zeros((len(frames), 0, 2))
            self._encoded.append((reader.film(frames, frames[0], (m[0] for m in maps)), track))
        return self._encoded


@dataclass
class Practice:
    tasks: list[TaskPractice]
    silhouettes: Silhouettes | None  # kept for runs that begin from this one
    duration: int  # agent steps over which a demo is played
    inherited: bool = False  # whether those came from another run
    finds_grip: bool = False  # whether the demos must tell which end of the gripper is open
    refits: int = 0

    def add(self, episode: Episode, policy: Policy) -> None:
        """Takes an ended episode."""
        task = self.tasks[episode.task]
        if task.labelling and episode.keep_frames:
            frames, poses = np.stack(episode.frames), np.stack(episode.proprio)
            policy.readers[episode.task].add(_film(episode, policy), poses)
            kept = None if self.inherited else self.silhouettes
            if kept and sum(map(len, kept.seen)) < MAX_POSE_FRAMES:
                every = len(self.tasks) + 1  # so that they last through practice
                picks = slice(len(kept.seen) % min(every, len(frames)), None, every)
                kept.add(frames[picks], poses[picks])
        task.improvement.add(episode, policy)

    @timing.stage("practice")
    def refit(self, policy: Policy, demos: list[list[Array]], practising: bool) -> None:
        """Gives the policy new priors, or a new clone. `demos` holds each task's features."""
        shown = []
        for index, (task, features) in enumerate(zip(self.tasks, demos, strict=True)):
            if task.labelling:
                line = self._label(index, policy)
                if policy.cloned:
                    shown.append(_examples(policy, line, features, task.frames.shape[1]))
                else:
                    policy.tasks[index] = self._with_prior(index, policy, line, features)
                    task.labels = line.paths
            model = policy.tasks[index]
            if model.prior and task.labels is not None:
                paths = task.improvement.refit(replace(model.prior, paths=task.labels))
                policy.tasks[index] = replace(model, prior=replace(model.prior, paths=paths))
            # Later episodes vary too little to teach the reader, unless it has gaps to fill.
            unfamiliar = model.prior is not None and model.prior.uncertainty.max() > UNFAMILIAR
            task.labelling &= practising or bool(unfamiliar)
        if shown:
            policy.fit_clone(shown, seeds.generator(seeds.Stream.BASE_POLICY, self.refits))
        self.refits += 1

    def _label(self, index: int, policy: Policy) -> Timeline:
        assert policy.dynamics
        films, tracks = zip(*self.tasks[index].encoded(policy, index), strict=True)
        poses, config = [policy.readers[index].read(film) for film in films], policy.config
        if self.finds_grip and index == 0:
            policy.dynamics = policy.dynamics.with_gripper_polarity(poses)
        return timeline(poses, tracks, policy.dynamics, self.duration, config.sample_per_seq)

    def _with_prior(
        self, index: int, policy: Policy, line: Timeline, demos: list[Array]
    ) -> TaskModel:
        assert policy.dynamics
        task, scale, duration = self.tasks[index], policy.dynamics.scale, line.frames.shape[1]
        films = [film for film, _ in task.encoded(policy, index)[:UNCERTAINTY_DEMOS]]
        by_frame = policy.readers[index].uncertainty(films).reshape(len(films), -1)
        by_time = np.take_along_axis(by_frame, line.frames[: len(films)], 1).mean(0)
        uncertainty = np.pad(by_time, (0, line.paths.shape[1] - duration), mode="edge")
        modes = find_modes(line.paths[:, :duration] * scale)
        prior = Prior(line.paths, line.tracks, line.keyframes, modes, scale, uncertainty)
        picks = line.frames[:, line.keyframes]
        clips = np.take_along_axis(task.frames, picks[..., None, None, None], axis=1)
        clips = without_offset(clips, task.offset)
        rows = zip(demos, picks, strict=False)
        features = np.stack([keyframes(demo, task.frames.shape[1])[row] for demo, row in rows])
        return replace(policy.tasks[index], clips=clips, features=features, prior=prior)

    def state(self) -> dict[str, Any]:
        tasks = [
            {name: vars(task)[name] for name in ("frames", "offset", "labels", "labelling")}
            | {"improvement": task.improvement.state()}
            for task in self.tasks
        ]
        silhouettes = self.silhouettes and self.silhouettes.state()
        return vars(self) | {"tasks": tasks, "silhouettes": silhouettes}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Practice":
        parts = as_arrays(state)
        parts["silhouettes"] = parts["silhouettes"] and Silhouettes(**parts["silhouettes"])
        parts["tasks"] = [
            TaskPractice(**task | {"improvement": Improvement.from_state(task["improvement"])})
            for task in parts["tasks"]
        ]
        return cls(**parts)


def pose_error(episodes: Sequence[Episode], policy: Policy) -> float:
    """The reader's mean error of position, in the robot's own units, on episodes with frames."""
    assert policy.dynamics
    unscaled = policy.pose_map.in_raw_units
    errors = [
        unscaled(policy.readers[e.task].read(_film(e, policy))) - unscaled(np.stack(e.proprio))
        for e in episodes
    ]
    arm = np.concatenate(errors)[:, policy.dynamics.arm > 0]
    return float(np.linalg.norm(arm[:, POSITION], axis=1).mean())


def _film(episode: Episode, policy: Policy) -> Film:
    frames = np.stack(episode.frames)
    fine = policy.encoder.frozen.fine_maps(frames)
    return policy.readers[episode.task].film(frames, frames[0], fine)


def _examples(policy: Policy, line: Timeline, demos: list[Array], count: int) -> list[Examples]:
    """Each frame of a demo, with the action that follows its path from there."""
    assert policy.dynamics
    found = []
    for path, frames, features in zip(line.paths, line.frames, demos, strict=False):
        places = np.linspace(0, count - 1, len(features))
        times = np.interp(places, frames, np.arange(len(frames))).round().astype(int)
        goals = policy.dynamics.goals(path, times)
        actions = policy.dynamics.action(path[(times - 1).clip(0)], path[times], goals)
        found.append(Examples(features, demo_actions.held(actions, policy.config)))
    return found
