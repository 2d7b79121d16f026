"""robosuite 1.4 and 1.5, and MimicGen's tasks, drawn by our renderer."""

import importlib
import logging
import random
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import mujoco
import numpy as np

from subgoal_sac.core import seeds, tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, first_line, suggest
from subgoal_sac.core.records import EnvSettings, EnvSpec, States
from subgoal_sac.envs import displacement
from subgoal_sac.envs.adapters import lift_cube, robosuite_control, robosuite_experts
from subgoal_sac.envs.adapters.scenes import arranged_as
from subgoal_sac.envs.randomness import seed_attributes
from subgoal_sac.envs.rendering import Cameras, HandCamera
from subgoal_sac.envs.simulator import Mover, Simulator

logging.getLogger("robosuite_logs").disabled = True  # it greets every import and reset

RESET_ATTEMPTS = 20
REACH = 0.7  # from an arm's base, within which each of the arms can point its hand down
DETAIL_PIXELS = 0.8  # With coarser meshes, the hand is not the one that other people's videos show.
PARKED_BEYOND = 5  # objects that are out of play wait 10 m away
# The time limit and the drawing are ours, and a soft reset keeps the model that is on the GPU.
HEADLESS = {
    "has_offscreen_renderer": False,
    "use_camera_obs": False,
    "ignore_done": True,
    "hard_reset": False,
}
# These choose part of their scene as they build the model, as do several of MimicGen's.
REBUILT_AT_RESET = ("TwoArmHandover", "TwoArmPegInHole", "TwoArmTransport")


def stock_env(settings: EnvSettings, **options: Any) -> Any:
    import robosuite

    if tasks.MIMICGEN_TASK.fullmatch(settings.name):
        with suppress(ImportError):
            importlib.import_module("mimicgen")  # it registers its tasks
    if settings.name not in robosuite.ALL_ENVIRONMENTS:
        raise UserError(f"robosuite has no task {settings.name}. {_what_to_install(settings.name)}")
    if settings.robot not in robosuite.ALL_ROBOTS:
        hint = suggest(settings.robot, robosuite.ALL_ROBOTS)
        raise UserError(f"robosuite has no robot '{settings.robot}'.{hint}")
    if hasattr(robosuite, "load_controller_config"):  # 1.5 has this controller by default
        options["controller_configs"] = robosuite.load_controller_config(None, "OSC_POSE")
    if settings.robot == "Sawyer":
        _allow_flat_meshes(robosuite.models.robots.Sawyer)
    robots = [settings.robot] * tasks.arms(settings.name)
    try:
        return robosuite.make(settings.name, robots=robots, **options)
    except ValueError as error:  # MuJoCo refuses some robots' meshes
        raise UserError(
            f"Cannot build {settings.name} with env.robot={settings.robot}: {first_line(error)}"
        ) from None
    except AttributeError as error:
        if robosuite.__version__ != "1.4.0" or not tasks.MIMICGEN_TASK.fullmatch(settings.name):
            raise
        raise UserError(
            f"{settings.name} cannot be built on robosuite 1.4.0 ({error}). "
            "Install robosuite==1.4.1, in another venv than LIBERO's."
        ) from None


@cache
def _allow_flat_meshes(robot: Any) -> None:
    """MuJoCo 3.3 refuses a mesh without a volume, unless it is a shell. These are only drawn."""
    build = robot.__init__

    def with_shells(model: Any, *arguments: Any, **options: Any) -> None:
        build(model, *arguments, **options)
        if hasattr(mujoco, "mjtMeshInertia"):
            for mesh in model.asset.iter("mesh"):
                mesh.set("inertia", "shell")

    robot.__init__ = with_shells


def _what_to_install(task: str) -> str:
    """MimicGen swallows the errors of its own imports, and registers no task then."""
    import robosuite

    if not (robosuite.__version__.startswith("1.4.") and find_spec("mimicgen")):
        return (
            f"MimicGen's tasks need robosuite 1.4.1 (this is {robosuite.__version__}), and "
            "mimicgen from github.com/NVlabs/mimicgen (the package on PyPI is another)."
        )
    if task.startswith(("Kitchen_", "HammerCleanup_")):
        return (
            "It needs robosuite_task_zoo, from github.com/ARISE-Initiative/robosuite-task-zoo. "
            "Install that with pip's --no-deps, since it asks for mujoco-py."
        )
    check = "Check the name, and what `import mimicgen` prints."
    return check + suggest(task, robosuite.ALL_ENVIRONMENTS)


def _right(part: Any) -> Any:
    """1.5 keeps a robot's parts by arm."""
    return part["right"] if isinstance(part, dict) else part


class Robosuite(Simulator):
    settle_steps = 0
    _absolute = False
    held_steps = 10  # as in robosuite's own recorder. A cube is stacked before the fingers part

    def __init__(self, settings: EnvSettings) -> None:
        super().__init__(settings)
        np.random.seed(0)  # objects' sizes are drawn here, and must agree between envs
        random.seed(0)
        self.env, text = self._make()
        name = settings.name
        self.env.hard_reset = name in REBUILT_AT_RESET or bool(tasks.MIMICGEN_TASK.fullmatch(name))
        # Nothing reads them, and they would be worked out at each of a step's 25 substeps.
        self.env._update_observables = lambda force=False: None
        self._attach()
        low, high = self.env.action_spec
        scripted = settings.name in robosuite_experts.EXPERTS
        self._initial_states = self._read_initial_states()
        starts = 0 if self._initial_states is None else len(self._initial_states)
        self.spec = EnvSpec(low, high, text, self._cameras.names, scripted, starts=starts)

    def _attach(self) -> None:
        """Takes hold of the env's present model."""
        self._model, self._data = self.env.sim.model._model, self.env.sim.data._data
        self.grippers = [_right(robot.gripper) for robot in self.env.robots]
        hand = HandCamera(self.grippers[0].root_body, (0.26, 0.12, 0.06), (0, 0, -0.12))
        self._cameras = Cameras(self._model, self.settings, hand, DETAIL_PIXELS)
        self._cameras.options.geomgroup[0] = False  # collision shapes
        # Teleoperation's markers wait under the floor, but as glass would have all drawn whole.
        for geom in map(self._model.geom, range(self._model.ngeom)):
            if "_eef_target_" in geom.name:
                geom.group = 0

    def _make(self) -> tuple[Any, str]:
        return stock_env(self.settings, **HEADLESS), tasks.in_words(self.settings.name)

    def _read_initial_states(self) -> Array | None:
        from subgoal_sac.envs.adapters.initial_states import read_initial_states

        path = self.settings.initial_states
        return self._checked(read_initial_states(path), path) if path else None

    def reset(self, start: int) -> None:
        np.random.seed(np.random.SeedSequence(start).generate_state(4))
        random.seed(start)
        seed_attributes(self.env, start)  # 1.5.2 draws from a generator of its own
        self._absolute = False
        if self.settings.name == "Lift":
            lift_cube.resize(self.env)
        self._place_objects()
        if self.env.hard_reset:
            self._cameras.close()
            self._attach()
        robosuite_control.accelerate(self.env)
        for gripper in self.grippers:  # 1.4 carries the last grip over
            gripper.current_action = np.zeros(gripper.dof)
        stream, index = seeds.origin(start)
        if self._initial_states is not None and stream == seeds.Stream.EVALUATION_START:
            self._set_state(self._initial_states[index % len(self._initial_states)])
        rest = np.zeros(len(self.spec.low))
        if self.grippers[-1].dof:
            rest.reshape(len(self.grippers), -1)[:, -1] = -1
        for _ in range(max(self.settle_steps, self.settings.settle_steps)):
            self.step(rest)

    def _place_objects(self) -> None:
        from robosuite.utils.errors import RandomizationError

        for _ in range(RESET_ATTEMPTS):
            try:
                self.env.reset()
                return
            except RandomizationError as error:
                failure = first_line(error)
        raise UserError(f"{self.settings.name} failed to reset {RESET_ATTEMPTS} times: {failure}")

    def step(self, action: Array) -> tuple[bool, bool]:
        with robosuite_control.one_pass_a_substep(self.env):
            _, reward, ended, _ = self.env.step(np.array(action, float))  # Wipe may end early
        self.reward = float(reward)
        return bool(self.env._check_success()), bool(ended)

    def bump_camera(self, direction: float | None) -> None:
        self._cameras.bump = direction

    def render(self, camera: str) -> Array:
        return self._cameras.render(self._data, camera)

    def proprio(self) -> Array:
        """For each arm: position, two axes of its orientation, and the fingers' opening."""
        readings = []
        for gripper in self.grippers:
            site = self._data.site(gripper.important_sites["grip_site"])
            opening = sum(abs(self._data.joint(name).qpos[0]) for name in gripper.joints)
            readings += [*site.xpos, *site.xmat[:6], 10 * opening]
        return np.array(readings, np.float32)

    def hand_pose(self) -> Array:
        """robosuite reports the turn of the hand's body, but steers its grip site, 90° from it."""
        return self._pose(of_site=self._absolute)

    def body_pose(self) -> Array:
        return self._pose(of_site=False)

    def _pose(self, of_site: bool) -> Array:
        from robosuite.utils.transform_utils import quat2axisangle

        readings = []
        for robot, gripper in zip(self.env.robots, self.grippers, strict=True):
            site = self._model.site(gripper.important_sites["grip_site"])
            turn = self._data.body(_right(robot.robot_model.eef_name)).xquat.copy()
            if of_site:  # from quaternions, since one from its matrix would jump in sign
                mujoco.mju_mulQuat(turn, self._data.xquat[site.bodyid[0]], site.quat)
            readings += [*self._data.site_xpos[site.id]]
            readings += [*quat2axisangle(np.roll(turn, -1))]
            readings += [self._data.joint(name).qpos[0] for name in gripper.joints]
        return np.array(readings)

    def low_dim(self) -> Array:
        """`EnvPool.proprio_at` relies on the proprioception coming first."""
        return np.concatenate([self.proprio(), self._data.qpos])

    def use_absolute_actions(self) -> None:
        """Each reset makes new controllers."""
        self._absolute = True
        for robot in self.env.robots:
            if hasattr(robot, "part_controllers"):
                controller = robot.part_controllers["right"]
                controller.input_type, controller.input_ref_frame = "absolute", "world"
            else:
                robot.controller.use_delta = False

    def object_mover(self) -> Mover:
        model, data = self._model, self._data
        if not (bodies := self._task_objects()):
            return super().object_mover()

        def allowed(*path: Array) -> bool:
            return displacement.within(REACH, model, data, *path) and not self.env._check_success()

        return partial(displacement.displace, model, data, bodies, allowed=allowed)

    def _task_objects(self) -> list[int]:
        loose = displacement.loose_bodies(self._model)
        return [body for body in loose if np.abs(self._data.xpos[body]).max() < PARKED_BEYOND]

    def expert_action(self) -> Array:
        return robosuite_experts.EXPERTS[self.settings.name](self.env, self.grippers[0])

    def pose(self, states: States) -> Iterator[None]:
        rows = self._checked(states.rows, states.name)
        self.reset(0)
        with arranged_as(self._model, states):
            for row in rows:
                self._set_state(row)
                yield

    def _checked(self, rows: Array, name: str) -> Array:
        width = 1 + self._model.nq + self._model.nv
        if rows.shape[1:] != (width,) or not np.isfinite(rows).all():
            raise UserError(
                f"The states in {name} do not fit {self.settings.name}: they have "
                f"{rows.shape[-1]} values, and it takes {width} finite ones. "
                "Check --env_name and env.robot."
            )
        return rows

    def _set_state(self, row: Array) -> None:
        self.env.sim.set_state_from_flattened(row)
        mujoco.mj_forward(self._model, self._data)

    def close(self) -> None:
        self._cameras.close()
