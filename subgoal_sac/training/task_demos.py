"""One task's demos, their labels, and the robot's own experience from which those are learned."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.models.learned import Models
from subgoal_sac.perception.appearance_filter import Appearance, as_live
from subgoal_sac.perception.keypoints import keypoint_track
from subgoal_sac.perception.labeller import EncodedVideo, Reading
from subgoal_sac.perception.own_frames import OwnFrames
from subgoal_sac.video_planner.experience import Experience
from subgoal_sac.video_planner.label_trials import LabelTrials

# Keypoints are refitted after this many agent steps, and then each time that those have tripled.
FIRST_KEYPOINT_REFIT = 1200


@dataclass
class TaskDemos:
    frames: Array  # [demos, frames, height, width, 3] evenly spaced through each demo
    appearance: Appearance | None  # how they differ from the live camera's
    # By the index of each demo that began late: the frame that it should have begun with.
    late: dict[int, Array] = field(default_factory=dict)
    start: Array | None = None  # [pose] at which those should begin
    poses: Array | None = None  # [demos, frames, pose] unless the labeller is to label them
    picture: Array | None = None  # See `Prior.picture`.
    trials: LabelTrials | None = None  # of the poses, if the demos show another robot
    tracks: Array | None = None  # [demos, frames, keypoints, 2] of such demos, less that robot
    labelling: bool = True  # whether the labeller learns from every episode
    wanted_successes: int = 0  # that it is still to learn from, even if it is no longer labelling
    stale: bool = False  # whether the labels have changed since the prior was fitted
    demos_score: float = 0.0  # the follower's on the demos' plans, at the switch
    solved_at: list[float] = field(default_factory=list)  # See `task_end.solved_at`.
    lengths: Array | None = None  # [demos] the frames that show the task, if more follow
    experience: Experience = field(default_factory=Experience)
    own: OwnFrames = field(default_factory=OwnFrames)
    unlearned: bool = True  # whether the labeller has yet to learn some of those
    steps: int = 0  # agent steps that the robot has taken
    keypoints_due: int = FIRST_KEYPOINT_REFIT  # at that many
    _encoded: list[tuple[EncodedVideo | None, Array]] = field(default_factory=list)
    _readings: list[Reading] = field(default_factory=list)

    @property
    def wants_frames(self) -> bool:
        return self.labelling or self.wanted_successes > 0

    @property
    def on_trial(self) -> bool:
        return self.trials is not None and self.trials.chosen is None

    @cached_property
    def live_frames(self) -> Array:
        return as_live(self.frames, self.appearance)

    def encoded(self, models: Models, task: int) -> list[tuple[EncodedVideo | None, Array]]:
        """Each demo as the labeller takes it, if it needs that, and its keypoint track."""
        labeller, detector = models.labellers[task], models.tasks[task].detector
        for frames in self.live_frames[len(self._encoded) :]:
            maps, video = list(models.encoder.frozen.maps(frames)), None
            track = keypoint_track(detector, maps) if detector else np.zeros((len(frames), 0, 2))
            if self.poses is None:
                first = self.late.get(len(self._encoded), frames[0])
                video = labeller.encode(frames, first, (fine for fine, _ in maps))
            self._encoded.append((video, track))
        return self._encoded

    def labels(self, models: Models, task: int) -> list[Array]:
        if self.poses is None:
            return [reading.poses for reading in self.readings(models, task)]
        return list(self.poses)

    def readings(self, models: Models, task: int) -> list[Reading]:
        if not self._readings:
            videos = [video for video, _ in self.encoded(models, task) if video]
            self._readings = models.labellers[task].read(videos)
        return self._readings
