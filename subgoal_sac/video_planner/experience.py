"""What the planner learns from: the robot's latest frames, and the paths of its successes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.video_planner.drawing import Views

FRAME_BYTES = 10**8  # for all tasks: 2,600 frames of the default size
SETTLING = 3  # agent steps of a success that are kept, at most
POOR = 0.5  # the score under which plans have little to lose
SUCCESSES = 96  # the latest, of which the better half is learned


class Success(NamedTuple):
    poses: Array  # [time, pose] until just after it was first solved, with the gripper as commanded
    track: Array  # [time, keypoints, 2] NaN where one is hidden
    merit: float  # simulator steps for which the task was solved, or would have stayed so
    on_edge: bool = True  # whether it ends where success begins, as a demo does, and not within


@dataclass
class Experience:
    """Of one task."""

    videos: list[Views] = field(default_factory=list)  # with standardised poses
    successes: list[Success] = field(default_factory=list)

    def add(self, episode: Episode, config: Config, tasks: int, gripper: Array) -> None:
        """`gripper` is that of `InverseDynamics`."""
        poses = np.stack([step.pose for step in episode.steps]).astype(np.float32)
        places = np.stack([step.tracking.keypoints for step in episode.steps]).astype(np.float32)
        if episode.keep_frames:
            self.videos.append(Views(np.stack(episode.frames), poses, places))
            while tasks * sum(each.frames.nbytes for each in self.videos[1:]) > FRAME_BYTES:
                del self.videos[0]
        if not (episode.taught and episode.is_success(config.use_success_flag)):
            return
        if config.use_success_flag:
            first, merit = int(np.flatnonzero(episode.successes)[0]), 1.0 * sum(episode.successes)
            merit += config.episode_length - sum(episode.sim_steps)
            # One that passes through the goal ends half way through it.
            lasted = int(np.argmin(np.r_[episode.successes[first:], 0] > 0))
            end = first + min(-(-lasted // 2), SETTLING)
            on_edge = first + 1 == len(episode.actions)
        else:
            progress = [step.tracking.progress for step in episode.steps]
            end, merit, on_edge = max(int(np.argmax(progress)), 1) + 1, sum(progress), True
        seen = np.stack([step.tracking.visible for step in episode.steps])
        track = np.where(seen[..., None], places, np.nan)
        track[0] = places[0]
        if gripper.size:  # A grasp of a wide object hardly shows in the reading.
            commands = np.reshape(episode.actions, (len(episode.actions), config.chunk_len, -1))
            closes = commands[np.r_[0, : len(commands)], 0, -1] * gripper[2] > 0
            poses = np.c_[poses[:, :-1], np.where(closes, gripper[1], gripper[0])].astype("f")
        self.successes.append(Success(poses[: end + 1], track[: end + 1], merit, on_edge))
        del self.successes[:-SUCCESSES]

    def best(self) -> list[Success]:
        """The better half, once there are enough to choose from."""
        count = max(len(self.successes) // 2, SUCCESSES // 4)
        return sorted(self.successes, key=lambda each: -each.merit)[:count]

    def worth_learning(self, demos_score: float, own_score: float) -> list[Success]:
        """Of the best, the share that the demos' plans would not have had, or more if those mostly
        fail. Beside better plans, successes are sloppier copies, from the easier starts."""
        share, best = max(1 - demos_score / max(own_score, POOR), 0), self.best()
        share *= own_score / demos_score if own_score < demos_score else 1
        return best[: round(share * len(best))]
