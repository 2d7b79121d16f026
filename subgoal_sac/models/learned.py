"""All that a run has learned in order to act. A refit gives a new record in place of the old."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subgoal_sac.agents.networks import Actor, Sizes
from subgoal_sac.config import Config
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.records import Clips
from subgoal_sac.core.states import from_state, to_state
from subgoal_sac.core.tensor_files import as_arrays
from subgoal_sac.models.assembly import TaskModel
from subgoal_sac.perception.encoders.features import FeatureEncoder
from subgoal_sac.perception.familiarity import KnownPictures
from subgoal_sac.perception.labeller import EncodedVideo, Labeller
from subgoal_sac.rewards.model import RewardModel
from subgoal_sac.robots.robot import Robot
from subgoal_sac.video_planner.adapter import Adapter
from subgoal_sac.video_planner.learned import LearnedPlanner
from subgoal_sac.video_planner.outside import OutsidePlanner, load_planner


@dataclass(frozen=True)
class Models:
    """Each task has its own planner and reward. The actor is told no task, only subgoals."""

    config: Config
    encoder: FeatureEncoder
    robot: Robot
    tasks: Sequence[TaskModel]
    actor: Actor
    rewards: Sequence[RewardModel]  # by task
    labellers: Sequence[Labeller] = ()  # by task, if demos are labelled
    switched: bool = False  # whether plans are generated
    planners: Sequence[LearnedPlanner] = ()  # by task, from the first switch on
    outside: OutsidePlanner | None = None  # `planner.source`, which takes their place
    adapter: Adapter | None = None  # for generated plans without waypoints

    @classmethod
    def untrained(
        cls,
        config: Config,
        encoder: FeatureEncoder,
        robot: Robot,
        tasks: Sequence[TaskModel],
        input_dim: int = 1,
    ) -> "Models":
        """The width of the actor's input is known only once the other parts have been fitted."""
        sizes = Sizes.of(config, tasks[0].features.shape[-1], 0, tasks[0].bounds.shape[1])
        actor = Actor(input_dim, sizes.action, config.sac)
        rewards = [RewardModel(config, task.features) for task in tasks]
        return cls(config, encoder, robot, tasks, actor, rewards)

    @property
    def sizes(self) -> Sizes:
        task, pose = self.tasks[0], len(self.robot.pose_map.basis)
        widths = task.features.shape[-1], pose, task.bounds.shape[1], len(self.actor.gain)
        return Sizes.of(self.config, *widths)

    def without_sac(self) -> "Models":
        """Their agent is the teacher, for which no subgoal need be drawn."""
        encoder = self.config.encoder.model_copy(update={"subgoal_dim": 0})
        changes = {"use_sac": False, "encoder": encoder}
        return replace(self, config=self.config.model_copy(update=changes))

    def with_task(self, index: int, **changes: Any) -> "Models":
        tasks = list(self.tasks)
        tasks[index] = replace(tasks[index], **changes)
        return replace(self, tasks=tasks)

    def with_labeller(self, index: int, labeller: Labeller) -> "Models":
        return replace(
            self, labellers=[*self.labellers[:index], labeller, *self.labellers[index + 1 :]]
        )

    def for_labeller(self, index: int, frames: Array) -> EncodedVideo:
        """A whole episode of that task."""
        fine = self.encoder.frozen.fine_maps(frames)
        return self.labellers[index].encode(frames, frames[0], fine)

    def read_poses(self, index: int, frames: Array) -> Array:
        return self.labellers[index].read([self.for_labeller(index, frames)])[0].poses

    def with_known_pictures(self, episodes: Sequence[Episode]) -> "Models":
        """Those of the demos, and of the robot's own `episodes`."""
        models, (pose_map, dynamics) = self, self.robot
        arm = dynamics.scale > 0 if dynamics else np.ones(self.sizes.pose, bool)
        for index, task in enumerate(self.tasks):
            own = [episode for episode in episodes if episode.task == index]
            videos = [*(np.stack(episode.frames) for episode in own), *task.clips]
            poses = [pose_map(np.stack(episode.proprio)) for episode in own]
            models = models.with_task(index, pictures=KnownPictures.of(videos, poses, arm))
        return models

    def demo_clips(self) -> Clips:
        texts = [task.text for task in self.tasks for _ in task.clips]
        return Clips(np.concatenate([task.clips for task in self.tasks]), texts)

    def state(self) -> dict[str, Any]:
        return {
            "encoder": self.encoder.state(),
            **to_state(self.robot),
            "tasks": [to_state(task) for task in self.tasks],
            "labellers": [labeller.state() for labeller in self.labellers],
            "actor": self.actor.state_dict(),
            "embeddings": [reward.embedding.state_dict() for reward in self.rewards],
            "switched": self.switched,
            "planners": [planner.state() for planner in self.planners],
            "adapter": self.adapter and self.adapter._asdict(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], config: Config, hardware: Hardware) -> "Models":
        arrays = as_arrays(state)
        encoder = FeatureEncoder.from_state(state["encoder"], config, hardware)
        tasks = from_state(list[TaskModel], arrays["tasks"])
        input_dim = len(state["actor"]["gain"])
        models = cls.untrained(
            config,
            encoder,
            from_state(Robot, arrays),
            tasks,
            input_dim,
        )
        models.actor.load_state_dict(state["actor"])
        for reward, weights in zip(models.rewards, state["embeddings"], strict=True):
            reward.embedding.load_state_dict(weights)
            reward.retarget()
        outside = None
        if state["switched"] and config.planner.source:
            outside = load_planner(config.planner, config.sample_per_seq, hardware.device)
        elif state["switched"] and not state["planners"]:
            raise UserError("This run has no planner of its own. Keep its planner.source.")
        return replace(
            models,
            labellers=[Labeller.from_state(labeller) for labeller in arrays["labellers"]],
            switched=state["switched"],
            planners=[LearnedPlanner.from_state(planner) for planner in state["planners"]],
            outside=outside,
            adapter=arrays["adapter"] and Adapter(**arrays["adapter"]),
        )
