"""What each simulator's adapter offers."""

import importlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from subgoal_sac.core import tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EnvSettings, EnvSpec, States
from subgoal_sac.envs import versions

Mover = Callable[[np.random.Generator], None]


class Simulator(ABC):
    spec: EnvSpec
    reward = 0.0  # of the last step, for evaluations alone
    truncated = False  # whether an end that `step` has reported was only its own time limit
    correction: Array | None = None  # the action that a person put in place of the last one
    instruction = ""  # of this episode, if it has one of its own
    held_steps = 0  # for which the expert must go on after its success

    def __init__(self, settings: EnvSettings) -> None:
        self.settings = settings

    @abstractmethod
    def reset(self, start: int) -> None:
        """Goes to a settled initial state that depends on `start` alone."""

    @abstractmethod
    def step(self, action: Array) -> tuple[bool, bool]:
        """Takes the simulator's own units. Returns success, and whether it cannot go on."""

    @abstractmethod
    def render(self, camera: str) -> Array:
        """Upright RGB, `image_size` square."""

    @abstractmethod
    def close(self) -> None: ...

    def proprio(self) -> Array:
        """The robot's own readings, with nothing about objects."""
        return np.zeros(0, np.float32)

    def hand_pose(self) -> Array:
        """For each arm: position, axis-angle and finger joints, as VLA models take them."""
        raise UserError(f"{self.settings.name} has no state 'pose'. Use --state=hand.")

    def body_pose(self) -> Array:
        """The same, but turned as the hand's body is, whatever frame the actions are in."""
        return self.hand_pose()

    def low_dim(self) -> Array:
        """The whole state, objects included. No learner may see it."""
        raise UserError(f"{self.settings.name} has no state 'low_dim'. Use --state=hand.")

    def state(self, kind: str) -> Array:
        readings = {"hand": self.proprio, "pose": self.hand_pose, "low_dim": self.low_dim}
        readings["body_pose"] = self.body_pose
        return np.array(readings[kind](), np.float32)

    def check_episode(self) -> None:  # noqa: B027
        """At an episode's end, refuses an env whose episodes cannot be scored."""

    def report_rewards(self) -> None:  # noqa: B027
        """From the next reset on, makes `reward` right where time is saved by leaving it wrong."""

    def use_absolute_actions(self) -> None:
        """Until the next reset, each arm takes a position and an axis-angle in the world."""
        raise UserError(f"{self.settings.name} takes no absolute hand poses as actions.")

    def object_mover(self) -> Mover:
        """What makes this episode's free object jump. It refuses a task that has none."""
        raise UserError(f"{self.settings.name} has no free object for move_object to move.")

    def bump_camera(self, direction: float | None) -> None:
        """Moves the fixed cameras toward an angle in their own picture. None puts them back."""
        if direction is not None:
            raise UserError(f"{self.settings.name} has no camera that bump_camera can move.")

    def expert_action(self) -> Array:
        """Only where `spec.has_expert`."""
        raise NotImplementedError

    def pose(self, states: States) -> Iterator[None]:
        """Takes each recorded state in turn, to be drawn."""
        raise UserError(
            f"The demos hold no frames, and {self.settings.name} cannot draw them from states: "
            "only robosuite and LIBERO tasks can."
        )


def _refuse_unused_keys(settings: EnvSettings) -> None:
    family = tasks.family(settings.name)
    changed = {
        "env.initial_states": settings.initial_states,
        "env.task_config": settings.task_config != tasks.TASK_CONFIG,
        "env.proprio": settings.proprio,
        "env.kwargs": json.loads(settings.kwargs),
        "render.goal_markers": not settings.goal_markers,
    }
    for key, takers in tasks.KEY_TAKERS.items():
        if changed.get(key) and family not in takers:
            names = " and ".join(taker.title for taker in takers)
            raise UserError(f"{key} is for {names}, not {settings.name}. Leave it at its default.")


def build(settings: EnvSettings) -> Simulator:
    family = tasks.family(settings.name)
    _refuse_unused_keys(settings)
    if family in tasks.DRAWN_BY_US:
        versions.check_mujoco(settings.name)
    module, _, name = family.adapter.partition(":")
    simulator = getattr(importlib.import_module(f"subgoal_sac.envs.adapters.{module}"), name)(
        settings
    )
    for camera in settings.cameras:
        if camera not in simulator.spec.cameras:
            simulator.close()
            offered = ", ".join(simulator.spec.cameras)
            raise UserError(
                f"No camera '{camera}'. Set render.camera to one or more of: {offered}."
            )
    return simulator
