"""Labels the demos with poses, by what the robot's own episodes show, and fits plans to them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from subgoal_sac.core import seeds, timing
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.plans import Event
from subgoal_sac.datasets.late_starts import lead_in
from subgoal_sac.models.learned import Models
from subgoal_sac.models.planners import Lessons
from subgoal_sac.perception.fingers import finger_places, sliding
from subgoal_sac.perception.heading import HeadingDetector
from subgoal_sac.perception.heading_training import wrapped_as_demos
from subgoal_sac.perception.keypoint_refit import refitted
from subgoal_sac.perception.keypoints import KeypointDetector
from subgoal_sac.perception.own_frames import OwnFrames, roughened
from subgoal_sac.training.task_demos import TaskDemos
from subgoal_sac.video_planner import task_end
from subgoal_sac.video_planner.alignment import align
from subgoal_sac.video_planner.experience import Success
from subgoal_sac.video_planner.prior import Prior
from subgoal_sac.video_planner.timeline import Timeline, timeline

log = logging.getLogger(__name__)

# Labels that proved right on Meta-World were less uncertain than this. Above it, labelling goes on.
UNFAMILIAR = 0.15
# Only successes show the hand holding the object all the way, as the demos do.
SUCCESSES = 12


@dataclass
class PlannerTrainer:
    tasks: list[TaskDemos]
    duration: int  # agent steps over which a demo is played
    finds_grip: bool = False  # whether the demos must tell which end of the gripper is open
    reads_plans: bool = False  # whether waypoints will be read off generated frames
    refits: int = 0

    @property
    def needs_collection(self) -> bool:
        """Whether the run depends on the labeller, which online data collection trains."""
        return self.reads_plans or any(task.poses is None for task in self.tasks)

    def add(self, episode: Episode, models: Models) -> None:
        """Takes an ended episode."""
        task = self.tasks[episode.task]
        solved = bool(
            task.wanted_successes
            and episode.plans
            and episode.is_success(models.config.use_success_flag)
        )
        if (task.labelling or solved) and episode.keep_frames:
            task.wanted_successes -= solved
            frames, task.stale, task.unlearned = np.stack(episode.frames), True, True
            if task.appearance:  # The demos come from another camera than the live one.
                frames = roughened(frames, seeds.generator(seeds.Stream.LABELLER, episode.key))
            task.own.add(frames, _poses(episode, models))
        if episode.plans:
            self.remember(episode, models)
        if task.trials and episode.plans:
            progress = max(step.tracking.progress for step in episode.steps)
            # A success that took a second try counts for less.
            success = episode.is_success(models.config.use_success_flag) / (
                1 + episode.count(Event.STRAYED)
            )
            task.trials.add((success + progress) / 2)

    def with_fitted_labeller(self, index: int, models: Models) -> Models:
        task, height = self.tasks[index], models.config.render.image_size
        if not task.unlearned:
            return models
        task.unlearned, task._readings = False, []
        videos = task.own.encoded(partial(models.for_labeller, index))
        rng = seeds.generator(seeds.Stream.LABELLER, index, self.refits)
        labeller = models.labellers[index].fitted(videos, task.own.poses, height, rng)
        return models.with_labeller(index, labeller)

    def _with_refitted_keypoints(self, index: int, models: Models) -> Models:
        task, detector, encoder = self.tasks[index], models.tasks[index].detector, models.encoder
        # Another robot's videos, and objects that are read by outline, have keypoints of their own.
        own_kind = task.tracks is not None or task.picture is not None
        if own_kind or not (detector and detector.on_objects.any()):
            return models
        task.keypoints_due, task.stale, task._encoded = 3 * task.steps, True, []
        videos = list(task.live_frames), [each.frames for each in task.experience.videos]
        rng = seeds.generator(seeds.Stream.KEYPOINTS, index, self.refits)
        heading = detector if isinstance(detector, HeadingDetector) else None
        plain = KeypointDetector(**(heading.keypoints if heading else detector._asdict()))
        new = refitted(plain, *videos, encoder.frozen.maps, rng, encoder.frozen.device)
        return models.with_task(
            index, detector=heading._replace(keypoints=new._asdict()) if heading else new
        )

    def _with_wrapped_heading(self, index: int, models: Models) -> Models:
        if not isinstance(detector := models.tasks[index].detector, HeadingDetector):
            return models
        task = self.tasks[index]
        starts = np.stack([track[0] for _, track in task.encoded(models, index)])
        wrapped = wrapped_as_demos(detector, starts, np.stack(task.labels(models, index)))
        if wrapped is not detector:  # The headings that it has read so far mean others now.
            task._encoded, task.experience.successes = [], []
        return models.with_task(index, detector=wrapped)

    def remember(self, episode: Episode, models: Models) -> None:
        """For later plans. The agent must have tracked the episode."""
        task, config, dynamics = self.tasks[episode.task], models.config, models.robot.dynamics
        assert dynamics
        task.steps += len(episode.actions)
        task.experience.add(episode, config, len(self.tasks), dynamics.gripper)
        if config.use_success_flag and len(task.solved_at) < task_end.ENOUGH:
            task.solved_at += task_end.solved_at(episode)

    def lessons(self, models: Models, scores: Sequence[tuple[float, float]]) -> list[Lessons]:
        """What each task's generative planner is to learn, given the present scores of its follower
        and of whatever else has played."""
        lessons: list[Lessons] = []
        for index, (task, (follower, others)) in enumerate(zip(self.tasks, scores, strict=True)):
            task.demos_score = task.demos_score if models.switched else follower
            best = task.experience.worth_learning(task.demos_score, others)
            lessons.append((self._with_successes(index, models, best), task.experience.videos))
        return lessons

    def _with_successes(self, index: int, models: Models, best: list[Success]) -> Prior | None:
        """Every two successes take a demo's place, since their poses are known to do the task."""
        demos = models.tasks[index].prior
        if not (demos and best):
            return None
        poses, tracks = [each.poses for each in best], [each.track for each in best]
        if (kept := len(demos.paths) - len(best) // 2) > 0:
            shown, seen, _ = self._labelled(index, models)
            poses, tracks = poses + shown[:kept], tracks + seen[:kept]
        line = self._timeline(index, models, poses, tracks, [each.on_edge for each in best])
        # A subgoal keeps its meaning: it shows what the demos' keyframe of that number does.
        means = [demos.paths[:, : demos.end + 1].mean(0), line.paths[:, : self.duration].mean(0)]
        moments = align(means, self.duration, 1 / np.where(demos.scale, demos.scale, 1)).frames
        times = np.interp(demos.times, *moments).round().astype(int)
        certain = np.zeros(line.paths.shape[1])
        prior = replace(
            demos, paths=line.paths, tracks=line.tracks, times=times, uncertainty=certain
        )
        if prior.object_frame:
            return prior
        prior = prior.without_outliers()
        return prior if prior.agrees_like(demos) else None

    @timing.stage("practice")
    def refit(self, models: Models, demos: list[list[Array]], collecting: bool) -> Models:
        """Returns models with new priors. `demos` holds each task's features."""
        for index, (task, features) in enumerate(zip(self.tasks, demos, strict=True)):
            if task.trials and task.trials.advance():
                task.poses, task.stale = task.trials.labels, True
            self._cut_at_success(index, models)
            if task.steps >= task.keypoints_due:
                models = self._with_refitted_keypoints(index, models)
            if task.labelling or task.stale:
                task.stale = False
                models = self.with_fitted_labeller(index, models)
                if not models.switched:
                    models = self._with_wrapped_heading(index, models)
                models, line = self._label(index, models)
                models = self._with_prior(index, models, line, features)
            prior = models.tasks[index].prior
            # Later episodes vary too little to teach the labeller, unless it has gaps to fill.
            task.labelling &= collecting or bool(prior and prior.uncertainty.max() > UNFAMILIAR)
            if not (task.wants_frames or task.own.borrowed):
                task.own = OwnFrames.borrowed_from([task.own])  # Only `--init_from` needs them.
        self.refits += 1
        return models

    def _cut_at_success(self, index: int, models: Models) -> None:
        task = self.tasks[index]
        if task.lengths is None and not task.on_trial and task_end.comes_early(task.solved_at):
            assert models.robot.dynamics
            line, scale = self._label(index, models)[1], models.robot.dynamics.scale
            task.lengths, task.stale = task_end.task_lengths(task.solved_at, line, scale), True
            log.warning(
                "The demos go on after the task is solved, as on a way home. Plans now leave out "
                "their last %.0f%%.",
                100 - 100 * task.lengths.mean() / task.frames.shape[1],
            )

    def _label(self, index: int, models: Models) -> tuple[Models, Timeline]:
        poses, tracks, added = self._labelled(index, models)
        if self.finds_grip and index == 0 and (dynamics := models.robot.dynamics):
            robot = models.robot._replace(dynamics=dynamics.with_gripper_polarity(poses))
            models = replace(models, robot=robot)
        line = self._timeline(index, models, poses, tracks)
        return models, line._replace(frames=(line.frames - added).clip(0))

    def _labelled(self, index: int, models: Models) -> tuple[list[Array], list[Array], Array]:
        """Each demo's poses and keypoints, and how many were put before one that began late."""
        task, dynamics = self.tasks[index], models.robot.dynamics
        tracks = [track for _, track in task.encoded(models, index)]
        poses = task.labels(models, index)
        padded = list(tracks if task.tracks is None else task.tracks)
        if task.lengths is not None:
            poses, tracks, padded = (task_end.cut(x, task.lengths) for x in (poses, tracks, padded))
        added = np.zeros((len(poses), 1), int)
        for demo in task.late:
            assert dynamics and task.start is not None
            way = lead_in(poses[demo], task.start, dynamics.scale)
            poses[demo], added[demo] = np.r_[way, poses[demo]], len(way)
            padded[demo] = np.pad(tracks[demo], [(len(way), 0), (0, 0), (0, 0)], mode="edge")
        return poses, padded, added

    def _timeline(
        self,
        index: int,
        models: Models,
        poses: list[Array],
        tracks: list[Array],
        own: Sequence[bool] = (),
    ) -> Timeline:
        config, dynamics = models.config, models.robot.dynamics
        assert dynamics
        shape = self.duration, config.sample_per_seq, config.planner.overshoot
        fingers, height = models.labellers[index].fingers, config.render.image_size
        places = None if fingers is None else partial(finger_places, fingers, height)
        alike = self.tasks[index].picture is None
        return timeline(poses, tracks, dynamics, *shape, places, alike, own)

    def _with_prior(self, index: int, models: Models, line: Timeline, demos: list[Array]) -> Models:
        assert models.robot.dynamics
        task, scale, duration = self.tasks[index], models.robot.dynamics.scale, line.frames.shape[1]
        by_time = np.zeros(duration)
        if task.poses is None:
            by_frame = np.stack([each.uncertainty for each in task.readings(models, index)])
            by_time = np.take_along_axis(by_frame, line.frames, 1).mean(0)
        uncertainty = np.pad(by_time, (0, line.paths.shape[1] - duration), mode="edge")
        course = line.paths, line.tracks, line.keyframes
        fingers, height = models.labellers[index].fingers, models.config.render.image_size
        level = None if fingers is None else sliding(fingers, height, len(scale))
        prior = Prior(*course, scale, uncertainty, task.picture, level)
        if task.picture is None:
            prior = prior.without_outliers()
        picks = line.frames[:, line.keyframes]
        clips = np.take_along_axis(task.live_frames, picks[..., None, None, None], axis=1)
        rows = zip(demos, picks, strict=False)
        features = np.stack([keyframes(demo, task.frames.shape[1])[row] for demo, row in rows])
        return models.with_task(index, clips=clips, features=features, prior=prior)


def pose_error(episodes: Sequence[Episode], models: Models) -> float:
    """The labeller's mean error of position, on episodes with frames."""
    read = np.concatenate([models.read_poses(e.task, np.stack(e.frames)) for e in episodes])
    return models.robot.position_error(read, np.concatenate([_poses(e, models) for e in episodes]))


def _poses(episode: Episode, models: Models) -> Array:
    return models.robot.pose_map(np.stack(episode.proprio))
