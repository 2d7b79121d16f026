"""Meta-World v3, with stock physics, goal markers and success test."""

import warnings
from functools import partial
from typing import Any

import cv2
import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP

from subgoal_sac.core import tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.records import EnvSettings, EnvSpec
from subgoal_sac.envs import displacement
from subgoal_sac.envs.rendering import Cameras, HandCamera
from subgoal_sac.envs.simulator import Mover, Simulator

HAND = HandCamera("hand", position=(0.22, -0.18, 0.16), target=(0, 0.02, -0.06))
IGNORE_THEIR_OBJECT = ("coffee-button", "reach", "reach-wall")
REACH_MARGIN = 0.05  # the hand needs room to get behind an object


def stock_env(name: str, **options: Any) -> Any:
    """The simulator itself, drawing each start from the task's whole range."""
    env: Any = ALL_V3_ENVIRONMENTS[f"{name}-v3"](**options)
    env._set_task_called = True
    env._freeze_rand_vec = False
    env.seeded_rand_vec = True
    # The scripted experts read the goal. The observation space, which clips it, is cached.
    env._partially_observable = False
    vars(env).pop("sawyer_observation_space", None)
    return env


def _positions(env: Any) -> Array:
    """Meta-World's observation with the objects' orientations left at zero.

    They take half of a step's time, and neither physics, success tests nor experts read them.
    """
    state, objects = np.zeros(18), env._get_pos_objects()
    gap = np.linalg.norm(env.data.body("rightclaw").xpos - env.data.body("leftclaw").xpos)
    state[:3], state[3], state[4:7] = env.get_endeff_pos(), min(gap / 0.1, 1.0), objects[:3]
    if len(objects) > 3:
        state[11:14] = objects[3:]
    return state


def _touching(env: Any, geom: int) -> bool:
    """Whether both pads press on `geom`. Meta-World's own loop can cost more than the physics."""
    contacts = env.data.contact
    with_it = (contacts.geom == geom).any(1)
    pads = (env.data.geom(name).id for name in ("leftpad_geom", "rightpad_geom"))
    addresses = (contacts.efc_address[with_it & (contacts.geom == pad).any(1)] for pad in pads)
    return all(env.data.efc_force[each].sum() > 0 for each in addresses)


def _freeze_start(env: Any, start: int) -> None:
    """Draws a task as the benchmark does: it keeps the vector of a reset's second layout.

    Some scenes take a place from the first layout, so both must then use that one vector.
    """
    env.seed(start)  # reset ignores its own seed argument
    env._freeze_rand_vec, env._reset_hand = False, partial(type(env)._reset_hand, env, steps=0)
    env.reset()
    env._freeze_rand_vec = True


def _skip_settling_once(env: Any) -> None:
    """A reset lays the scene out twice, and wipes the physics of the first time."""
    del env._reset_hand
    env._reset_hand(steps=0)


class MetaWorld(Simulator):
    def __init__(self, settings: EnvSettings) -> None:
        super().__init__(settings)
        self.env = stock_env(settings.name)
        self.env.max_path_length = np.inf  # the time limit is ours to keep
        self._reports_rewards = False
        self.env.touching_object = partial(_touching, self.env)
        expert: Any = ENV_POLICY_MAP[f"{settings.name}-v3"]
        self._expert = expert()
        self._cameras = Cameras(self.env.model, settings, HAND)
        space, text = self.env.action_space, tasks.in_words(settings.name)
        self.spec = EnvSpec(space.low, space.high, text, self._cameras.names, has_expert=True)

    def reset(self, start: int) -> None:
        # A layout that is not settled has no orientations yet, and some tasks fail on reading them.
        self.env._get_curr_obs_combined_no_goal = partial(_positions, self.env)
        _freeze_start(self.env, start)
        self.env._reset_hand = partial(_skip_settling_once, self.env)
        self._state, _ = self.env.reset()
        if self._reports_rewards:
            del self.env._get_curr_obs_combined_no_goal
        # Pegs and goal markers are moved last, and would be drawn where an earlier draw put them.
        mujoco.mj_kinematics(self.env.model, self.env.data)
        for _ in range(self.settings.settle_steps):
            self.step(np.zeros_like(self.spec.low))

    def step(self, action: Array) -> tuple[bool, bool]:
        self._state, reward, _, _, info = self.env.step(action)
        self.reward = float(reward)
        return bool(info["success"]), False

    def bump_camera(self, direction: float | None) -> None:
        self._cameras.bump = direction

    def render(self, camera: str) -> Array:
        frame = self._cameras.render(self.env.data, camera)
        return cv2.flip(frame, -1) if camera in tasks.METAWORLD.turned_cameras else frame

    def proprio(self) -> Array:
        return np.array(self._state[:4], np.float32)

    def low_dim(self) -> Array:
        """The hand, the gripper, two objects' positions and the goal."""
        return self._state[np.r_[:7, 11:14, -3:0]]

    def report_rewards(self) -> None:
        self._reports_rewards = True

    def object_mover(self) -> Mover:
        env = self.env
        bodies = displacement.loose_bodies(env.model)
        if not bodies or self.settings.name in IGNORE_THEIR_OBJECT:
            return super().object_mover()

        def allowed(before: Array, after: Array) -> bool:
            low = np.minimum(env.mocap_low + REACH_MARGIN, before)
            high = np.maximum(env.mocap_high - REACH_MARGIN, before)
            _, info = env.evaluate_state(env._get_obs(), np.zeros_like(self.spec.low))
            return bool(((low <= after) & (after <= high))[:2].all()) and not info["success"]

        return partial(displacement.displace, env.model, env.data, bodies, allowed=allowed)

    def expert_action(self) -> Array:
        with warnings.catch_warnings(action="ignore"):  # the experts warn that they get clipped
            action = self._expert.get_action(self._state.copy())
        return np.clip(action, -1, 1).astype(np.float32)

    def close(self) -> None:
        self._cameras.close()
