"""A user's own RoboTwin 2.0. It has only met a stand-in: see docs/simulators.md."""

import importlib
import os
import random
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.core import robotwin_files, seeds, tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, suggest
from subgoal_sac.core.images import square
from subgoal_sac.core.records import EnvSettings, EnvSpec
from subgoal_sac.envs.simulator import Simulator

SETUP_ATTEMPTS = 20
CACHED_SCENES = 5  # as in RoboTwin's own configs
# Their success tests read the arm that the expert chose. RoboTwin's evaluation runs it first too.
SCORED_BY_EXPERTS_CHOICE = ("open_laptop", "place_object_scale", "put_object_cabinet")


class RoboTwin(Simulator):
    def __init__(self, settings: EnvSettings) -> None:
        super().__init__(settings)
        task = settings.name.partition("/")[2]
        _enter_installation(task)
        self.env = getattr(importlib.import_module(f"envs.{task}"), task)()
        self._options = _options(task, settings.task_config)
        self._open, self._scenes, self._needs_expert = False, 0, task in SCORED_BY_EXPERTS_CHOICE
        self._seen: dict[str, Any] | None = None
        self.reset(0)
        joints = self._observation()["joint_action"]
        # Absolute targets: each arm's joints in radians, then its gripper from 0 to 1.
        arms = [len(joints[arm]) for arm in ("left_arm", "right_arm")]
        low, high = np.concatenate([[(-np.pi, np.pi)] * count + [(0, 1)] for count in arms]).T
        cameras = list(self._observation()["observation"])
        self.spec = EnvSpec(low, high, tasks.in_words(settings.name), cameras)

    def reset(self, start: int) -> None:
        unstable = importlib.import_module("envs.utils.create_actor").UnStableError
        # This mode draws the textures that are held out for evaluation.
        held_out = seeds.origin(start)[0] == seeds.Stream.EVALUATION_START
        for seed in np.random.SeedSequence(start).generate_state(SETUP_ATTEMPTS).tolist():
            try:
                if self._needs_expert:
                    self._set_up(seed, held_out)
                    _let_the_expert_choose(self.env)
                self._set_up(seed, held_out)
            except unstable:
                continue
            self.env.step_lim = sys.maxsize  # the time limit is ours to keep
            for _ in range(self.settings.settle_steps):
                self.step(self.proprio())
            return
        raise UserError(f"{self.settings.name} was unstable in {SETUP_ATTEMPTS} set-ups in a row.")

    def _set_up(self, seed: int, held_out: bool) -> None:
        self.close()
        self._open, self._seen, self._scenes = True, None, self._scenes + 1
        random.seed(seed)
        options = self._options | {"eval_mode": held_out}
        self.env.setup_demo(now_ep_num=0, seed=seed, is_test=True, **options)

    def step(self, action: Array) -> tuple[bool, bool]:
        self.env.take_action(action, action_type="qpos")  # after a success, it stands still
        self._seen, self.reward = None, float(self.env.eval_success)
        return bool(self.env.eval_success), False

    def render(self, camera: str) -> Array:
        frame = self._observation()["observation"][camera]["rgb"]
        return square(frame, self.settings.image_size, self.settings.fit)

    def proprio(self) -> Array:
        return np.array(self._observation()["joint_action"]["vector"], np.float32)

    def _observation(self) -> dict[str, Any]:
        """It ray-traces every camera, so is asked for once a state."""
        self._seen = self._seen or self.env.get_obs()
        return self._seen

    def close(self) -> None:
        if self._open:
            # SAPIEN keeps each scene's meshes and textures on the GPU until it is told not to.
            due = self._scenes % (self._options.get("clear_cache_freq") or CACHED_SCENES) == 0
            self.env.close_env(**{"clear_cache": True} if due else {})
            self._open = False


class _ExpertMovesError(Exception):
    pass


def _let_the_expert_choose(env: Any) -> None:
    """It notes its choices before its first move, and they outlast the scene."""

    def stop(*_: Any, **__: Any) -> None:
        raise _ExpertMovesError

    env.move = env.grasp_actor = stop
    try:
        with suppress(_ExpertMovesError):
            env.play_once()
    finally:
        del env.move, env.grasp_actor


def _enter_installation(task: str) -> None:
    """RoboTwin finds its modules and assets from the working directory."""
    root = robotwin_files.root()
    known = [path.stem for path in root.glob("envs/[!_]*.py")]
    if task not in known:
        raise UserError(f"RoboTwin has no task '{task}'.{suggest(task, known)}")
    os.environ[robotwin_files.ROOT_VARIABLE] = str(
        root
    )  # the next env is built from the new directory
    os.chdir(root)
    sys.path.insert(0, str(root))


def _options(task: str, task_config: str) -> dict[str, Any]:
    options = robotwin_files.task_config(task_config)
    robots, chosen = robotwin_files.task_config("_embodiment_config"), options["embodiment"]
    # One name is a robot with two arms; otherwise there are two names and their distance.
    options["dual_arm_embodied"] = len(chosen) == 1
    if len(chosen) > 1:
        options["embodiment_dis"] = chosen[2]
    for side, robot in zip(("left", "right"), chosen * 2, strict=False):
        folder = options[f"{side}_robot_file"] = robots[robot]["file_path"]
        options[f"{side}_embodiment_config"] = robotwin_files.read(Path(folder, "config.yml"))
    # A config that was written to collect other data may leave these out.
    options["data_type"] = options.get("data_type", {}) | {"rgb": True, "qpos": True}
    names = {"task_name": task, "task_config": task_config}
    return options | names | {"render_freq": 0, "save_data": False}
