"""What the robot learns of itself by moving: the demos' poses, and from them its plans."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from subgoal_sac.agents.policy import Policy
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import POSITION, Array
from subgoal_sac.imitation import demo_actions
from subgoal_sac.imitation.behaviour_cloning import Examples
from subgoal_sac.imitation.inverse_dynamics import InverseDynamics
from subgoal_sac.imitation.labeller import MAX_POSE_FRAMES, Labeller, Labels
from subgoal_sac.imitation.silhouettes import Silhouettes
from subgoal_sac.imitation.timeline import Timeline, timeline
from subgoal_sac.imitation.ways import find_ways
from subgoal_sac.training.improvement import Improvement
from subgoal_sac.utils import timing
from subgoal_sac.utils.tensor_files import as_arrays
from subgoal_sac.video_planner.path_model import PathModel
from subgoal_sac.video_planner.starts import StartEncoder
from subgoal_sac.video_planner.task_paths import TaskPaths

FIRST_FRAMES = 64
UNFAMILIAR = 0.15  # a novelty of the demos at which labelling goes on after practice


@dataclass
class TaskPractice:
    labeller: Labeller
    improvement: Improvement = field(default_factory=Improvement)
    first_frames: list[Array] = field(default_factory=list)  # of its latest episodes
    labelling: bool = True


@dataclass
class Practice:
    dynamics: InverseDynamics
    tasks: list[TaskPractice]
    silhouettes: Silhouettes | None  # kept for runs that begin from this one
    inherited: bool = False  # whether those came from another run, and so serve as a prior
    finds_grip: bool = False  # whether the demos must tell which end of the gripper is open
    refits: int = 0

    @property
    def prior(self) -> Silhouettes | None:
        return self.silhouettes if self.inherited else None

    def add(self, episode: Episode, policy: Policy) -> None:
        """Takes an ended episode."""
        task = self.tasks[episode.task]
        task.first_frames = [*task.first_frames, episode.frames[0]][-FIRST_FRAMES:]
        if task.labelling and episode.keep_frames:
            frames, poses = np.stack(episode.frames), np.stack(episode.proprio)
            task.labeller.add(frames, poses, self.prior)
            kept = None if self.inherited else self.silhouettes
            if kept and sum(map(len, kept.seen)) < MAX_POSE_FRAMES:
                every = len(self.tasks) + 1  # so that they last through practice
                picks = slice(len(kept.seen) % min(every, len(frames)), None, every)
                kept.add(frames[picks], poses[picks])
        task.improvement.add(episode, policy)

    @timing.stage("practice")
    def refit(self, policy: Policy, demos: list[list[Array]], practising: bool) -> None:
        """Gives the policy new plans, or a new clone. `demos` holds each task's features."""
        shown = []
        for index, (task, features) in enumerate(zip(self.tasks, demos, strict=True)):
            if task.labelling:
                labels, line = self._label(task, policy)
                if policy.cloned:
                    shown.append(self._examples(policy, line, features, labels.stills.shape[1]))
                else:
                    self._plan(index, policy, labels, line, features)
                # Later episodes vary too little to teach the estimator, unless it has gaps to fill.
                paths = policy.plans.paths.get(index)
                task.labelling = practising or bool(paths and paths.novelty.max() > UNFAMILIAR)
            task.improvement.apply(index, policy)
        if shown:
            policy.fit_clone(shown, seeds.generator(seeds.Stream.BASE_POLICY, self.refits))
        self.refits += 1

    def pose_error(self, episodes: Sequence[Episode], policy: Policy) -> float:
        """The mean error of position, in the robot's own units, on episodes with frames."""
        unscaled, errors = policy.obs_encoder.scale_proprio.in_raw_units, []
        for task in {episode.task for episode in episodes}:
            ours = [episode for episode in episodes if episode.task == task]
            films = [np.stack(episode.frames) for episode in ours]
            read, _ = self.tasks[task].labeller.read(films, self.prior)
            errors += list(unscaled(read) - unscaled(np.concatenate([e.proprio for e in ours])))
        arm = np.array(errors)[:, self.dynamics.arm > 0]
        return float(np.linalg.norm(arm[:, POSITION], axis=1).mean())

    def _label(self, task: TaskPractice, policy: Policy) -> tuple[Labels, Timeline]:
        config = policy.config
        # Our own recordings already look like the live camera.
        live = np.stack(task.first_frames) if config.demos.path else None
        labels = task.labeller.label(self.prior, live)
        poses = list(labels.poses)
        if self.finds_grip and task is self.tasks[0]:
            self.dynamics = self.dynamics.facing(poses)
            policy.follower = policy.follower and replace(policy.follower, dynamics=self.dynamics)
        return labels, timeline(poses, self.dynamics, config.horizon, config.sample_per_seq)

    def _plan(
        self, index: int, policy: Policy, labels: Labels, line: Timeline, features: list[Array]
    ) -> None:
        task, plans, stills = self.tasks[index], policy.plans, labels.stills
        if plans.generator:  # it has learned to draw the keyframes and the ways that there are
            times, ways = plans.paths[index].times, plans.paths[index].ways
        else:
            moving = line.paths[:, : line.frames.shape[1]] * self.dynamics.arm / self.dynamics.unit
            ways = find_ways(moving)
            times = line.keyframes
            picks = line.frames[:, times]
            clips = np.take_along_axis(stills, picks[..., None, None, None], axis=1)
            rows = zip(features, picks, strict=False)
            subgoals = [keyframes(demo, stills.shape[1])[row] for demo, row in rows]
            plans.set_keyframes(index, clips, np.stack(subgoals))
        encoder = StartEncoder.fit(np.stack(task.first_frames))
        models = task.improvement.demo_models = [
            PathModel.fit(stills[ways == way, 0], line.paths[ways == way], encoder, times[-1])
            for way in np.unique(ways)
        ]
        sampled = np.take_along_axis(labels.novelty, line.frames[: len(labels.novelty)], 1).mean(0)
        novelty = np.pad(sampled, (0, line.paths.shape[1] - len(sampled)), mode="edge")
        policy.set_paths(index, TaskPaths(line.paths, times, novelty, ways, models))

    def _examples(
        self, policy: Policy, line: Timeline, demos: list[Array], stills: int
    ) -> list[Examples]:
        """Each frame of a demo, with the action that follows its path from there."""
        found = []
        for path, frames, features in zip(line.paths, line.frames, demos, strict=False):
            places = np.linspace(0, stills - 1, len(features))
            times = np.interp(places, frames, np.arange(len(frames))).round().astype(int)
            actions = self.dynamics.follow(path, path, times)
            found.append(Examples(features, demo_actions.held(actions, policy.config)))
        return found

    def state(self) -> dict[str, Any]:
        tasks = [
            vars(task)
            | {"labeller": task.labeller.state(), "improvement": task.improvement.state()}
            for task in self.tasks
        ]
        silhouettes = self.silhouettes and self.silhouettes.state()
        parts = {"dynamics": self.dynamics._asdict(), "tasks": tasks, "silhouettes": silhouettes}
        return vars(self) | parts

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Practice":
        parts = as_arrays(state)
        parts["dynamics"] = InverseDynamics(**parts["dynamics"])
        parts["silhouettes"] = parts["silhouettes"] and Silhouettes(**parts["silhouettes"])
        for task in parts["tasks"]:
            task["labeller"] = Labeller(**task["labeller"])
            task["improvement"] = Improvement.from_state(task["improvement"])
        parts["tasks"] = [TaskPractice(**task) for task in parts["tasks"]]
        return cls(**parts)
