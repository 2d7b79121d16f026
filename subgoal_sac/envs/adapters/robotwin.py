"""A user's own RoboTwin 2.0. It has only met a stand-in: see docs/simulators.md."""

import importlib
import os
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.core import robotwin_files, tasks
from subgoal_sac.core.errors import UserError, suggest
from subgoal_sac.core.records import Array, EnvSettings, EnvSpec
from subgoal_sac.envs.simulator import Simulator
from subgoal_sac.utils.images import square

SETUP_ATTEMPTS = 20


class RoboTwin(Simulator):
    def __init__(self, settings: EnvSettings) -> None:
        super().__init__(settings)
        task = settings.name.partition("/")[2]
        _enter_installation(task)
        self.env = getattr(importlib.import_module(f"envs.{task}"), task)()
        self._options = _options(task, settings.task_config)
        self._open = False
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
        for seed in np.random.SeedSequence(start).generate_state(SETUP_ATTEMPTS).tolist():
            self.close()
            self._open, self._seen = True, None
            random.seed(seed)
            try:
                self.env.setup_demo(now_ep_num=0, seed=seed, is_test=True, **self._options)
            except unstable:
                continue
            self.env.step_lim = sys.maxsize  # the time limit is ours to keep
            return
        raise UserError(f"{self.settings.name} was unstable in {SETUP_ATTEMPTS} set-ups in a row.")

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
            self.env.close_env()
            self._open = False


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
    return options | names | {"eval_mode": True, "render_freq": 0, "save_data": False}
