"""What the robot learns of itself by moving: the demos' poses, and from them its plans."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from subgoal_sac.agents.policy import Policy
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import Array
from subgoal_sac.imitation import demo_actions
from subgoal_sac.imitation.behaviour_cloning import Examples
from subgoal_sac.imitation.inverse_dynamics import InverseDynamics
from subgoal_sac.imitation.look import look_offset
from subgoal_sac.imitation.pose_estimator import PoseEstimator, thumbnails
from subgoal_sac.imitation.timeline import Timeline, timeline
from subgoal_sac.utils import timing
from subgoal_sac.utils.tensor_files import as_arrays
from subgoal_sac.video_planner.path_model import Attempts, PathModel
from subgoal_sac.video_planner.sources import TaskPaths

MAX_POSE_FRAMES = 2400  # the fit's cost is cubic in them
WARM_UP_SHARE = 0.2  # of those, which the random episodes keep, since they range widest
FIRST_FRAMES = 64
ATTEMPTS = 48
LEAST_ATTEMPTS = 8
NOVELTY_DEMOS = 8
UNFAMILIAR = 0.3  # a novelty of the demos at which labelling goes on after practice
POSITION = slice(3)  # the readings in which the pose error is given


@dataclass
class TaskPractice:
    stills: Array  # [demos, stills, height, width, 3] evenly spaced through each demo
    first_frames: list[Array] = field(default_factory=list)  # of its latest episodes
    attempts: list[list[Array]] = field(default_factory=list)  # rows of an `Attempts`
    demo_model: dict[str, Any] | None = None  # the path model, as the demos alone give it


@dataclass
class Practice:
    dynamics: InverseDynamics
    tasks: list[TaskPractice]
    seen: list[Array] = field(default_factory=list)  # thumbnails of each of the latest episodes
    poses: list[Array] = field(default_factory=list)
    labelling: bool = True
    refits: int = 0

    def add(self, episode: Episode, policy: Policy) -> None:
        """Takes an ended episode, which has kept its frames if labelling is still going on."""
        if self.labelling and episode.keep_frames:
            self._keep_poses(episode, policy.config.horizon)
        task, plan = self.tasks[episode.task], episode.plan
        task.first_frames = [*task.first_frames, episode.frames[0]][-FIRST_FRAMES:]
        tried = plan and plan.generated and not episode.practising
        if tried and task.demo_model and episode.detour is not None:
            # Kept as a difference, so that better labels of the demos still move the paths.
            models = policy.plans.paths[episode.task].model, PathModel.from_state(task.demo_model)
            improved, plain = (model.path(episode.frames[0]) for model in models)
            row = [episode.frames[0], improved - plain, episode.detour, _score(episode, policy)]
            task.attempts = [*task.attempts, row][-ATTEMPTS:]

    def _keep_poses(self, episode: Episode, horizon: int) -> None:
        self.seen.append(thumbnails(np.stack(episode.frames)))
        self.poses.append(np.stack(episode.proprio))
        oldest = int(WARM_UP_SHARE * MAX_POSE_FRAMES / (horizon + 1))
        while sum(map(len, self.seen)) > MAX_POSE_FRAMES and len(self.seen) > oldest + 1:
            del self.seen[oldest], self.poses[oldest]

    @timing.stage("practice")
    def refit(self, policy: Policy, demos: list[list[Array]], practising: bool) -> None:
        """Gives the policy new plans, or a new clone. `demos` holds each task's features."""
        if self.labelling:
            self._relabel(policy, demos)
            # Later episodes vary too little to teach the estimator, unless it has gaps to fill.
            novelties = (paths.novelty.max() for paths in policy.plans.paths.values())
            self.labelling = practising or any(novelty > UNFAMILIAR for novelty in novelties)
        self.refits += 1
        for index, task in enumerate(self.tasks):
            if task.demo_model and len(task.attempts) >= LEAST_ATTEMPTS:
                attempts = Attempts(*map(np.stack, zip(*task.attempts, strict=True)))
                model = PathModel.from_state(task.demo_model).improved_by(attempts)
                policy.plans.paths[index] = replace(policy.plans.paths[index], model=model)

    def pose_error(self, episodes: Sequence[Episode], policy: Policy) -> float:
        """The mean error of position, in the robot's own units, on episodes with frames."""
        read = self._estimator()(thumbnails(np.concatenate([e.frames for e in episodes])))
        errors = read - np.concatenate([e.proprio for e in episodes])
        scale = policy.obs_encoder.scale_proprio.basis
        assert scale is not None
        return float(np.linalg.norm((errors / scale.diagonal())[:, POSITION], axis=1).mean())

    def _estimator(self) -> PoseEstimator:
        return PoseEstimator(np.concatenate(self.seen), np.concatenate(self.poses))

    def _relabel(self, policy: Policy, demos: list[list[Array]]) -> None:
        config, estimator, shown = policy.config, self._estimator(), []
        for index, (task, features) in enumerate(zip(self.tasks, demos, strict=True)):
            stills, live = task.stills, np.stack(task.first_frames)
            if config.demos.path:  # our own recordings already look like the live camera
                offset = look_offset(stills[:, 0], live).round().astype(np.int16)
                stills = (stills - offset).clip(0, 255).astype(np.uint8)
            seen = [thumbnails(demo) for demo in stills]
            poses = list(np.split(estimator(np.concatenate(seen)), len(seen)))
            line = timeline(poses, self.dynamics, config.horizon, config.sample_per_seq)
            if policy.cloned:
                shown.append(self._examples(policy, line, features, stills.shape[1]))
                continue
            model = PathModel.fit(stills[:, 0], line.paths, live)
            task.demo_model = model.state()
            sampled = [
                demo[row] for demo, row in zip(seen[:NOVELTY_DEMOS], line.frames, strict=False)
            ]
            novelty = estimator.novelty(np.concatenate(sampled)).reshape(len(sampled), -1).mean(0)
            novelty = np.pad(novelty, (0, line.paths.shape[1] - len(novelty)), mode="edge")
            if policy.plans.generator:  # it has learned to draw the keyframes that there are
                paths = TaskPaths(line.paths, policy.plans.paths[index].times, novelty, model)
            else:
                paths = TaskPaths(line.paths, line.keyframes, novelty, model)
                picks = line.frames[:, line.keyframes]
                clips = np.take_along_axis(stills, picks[..., None, None, None], axis=1)
                plans = [
                    keyframes(demo, stills.shape[1])[row]
                    for demo, row in zip(features, picks, strict=False)
                ]
                policy.plans.set_keyframes(index, clips, np.stack(plans))
            policy.set_paths(index, paths)
        if policy.cloned:
            policy.fit_clone(shown, seeds.generator(seeds.Stream.BASE_POLICY, self.refits))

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
        tasks = [dict(vars(task)) for task in self.tasks]
        return vars(self) | {"dynamics": self.dynamics._asdict(), "tasks": tasks}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Practice":
        parts = as_arrays(state)
        parts["dynamics"] = InverseDynamics(**parts["dynamics"])
        parts["tasks"] = [TaskPractice(**task) for task in parts["tasks"]]
        return cls(**parts)


def _score(episode: Episode, policy: Policy) -> Array:
    """From 0 to 1: the episode's success and its progress, weighted as the reward has them."""
    weights, solved = policy.config.reward, episode.solved and policy.config.use_success_flag
    earned = weights.success * solved + weights.progress * policy.best_progress(episode)
    return np.array(earned / (weights.success + weights.progress or 1))
