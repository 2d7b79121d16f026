"""robosuite 1.5's operational-space control between two actions, without its bookkeeping.

A step has 25 substeps, in which looking things up by name costs several times the physics. The
first sets the goal, and is left to robosuite. The others give the same torques, bit for bit.
"""

from typing import Any

import mujoco
import numpy as np

from subgoal_sac.core.arrays import Array


def accelerate(env: Any) -> None:
    """After each reset, which makes new controllers. Other robots and versions stay as they are."""
    vars(env).pop("_pre_action", None)
    if not all(map(_is_plain_arm, env.robots)):
        return
    stock, arms = env._pre_action, [_Arm(robot) for robot in env.robots]

    def pre_action(action: Array, policy_step: bool = False) -> None:
        if policy_step:
            stock(action, policy_step)
        for arm in arms:
            (arm.read_goal if policy_step else arm.control)()

    env._pre_action = pre_action


def _is_plain_arm(robot: Any) -> bool:
    """One arm on a base that stands still. A gripper's command holds for the whole step."""
    parts = getattr(robot, "part_controllers", {})
    if "right" not in parts or not parts.keys() <= {"right", "right_gripper"}:
        return False
    arm, model = parts["right"], robot.sim.model._model
    origin = model.site(f"{arm.naming_prefix}right_center")  # the IIWA's turns with its first joint
    return (
        model.body_weldid[origin.bodyid[0]] == 0
        and arm.name == "OSC_POSE"
        and arm.uncoupling
        and arm.lite_physics
        and not (arm.interpolator_pos or arm.interpolator_ori)
    )


class _Arm:
    def __init__(self, robot: Any) -> None:
        from robosuite.utils import control_utils

        self._maths, self._osc = control_utils, robot.part_controllers["right"]
        model = self._model = robot.sim.model._model
        data = self._data = robot.sim.data._data
        self._site = model.site(self._osc.ref_name).id
        self._position = data.site_xpos[self._site]  # views, which MuJoCo keeps up to date
        self._orientation = data.site_xmat[self._site].reshape(3, 3)
        self._joints, self._dofs = np.array(self._osc.qpos_index), np.array(self._osc.qvel_index)
        self._block = self._dofs[:, None] * model.nv + self._dofs
        self._actuators = np.array(robot._ref_actuators_indexes_dict["right"])
        self._low, self._high = model.actuator_ctrlrange[self._actuators].T.copy()
        self._jacobian, self._mass = np.zeros((6, model.nv)), np.zeros((model.nv, model.nv))

    def read_goal(self) -> None:
        osc = self._osc
        self._goal = osc.goal_pos, osc.goal_ori
        if osc.input_ref_frame == "base":
            self._goal = (
                osc.origin_pos + osc.origin_ori @ osc.goal_pos,
                osc.origin_ori @ osc.goal_ori,
            )

    def control(self) -> None:
        osc, data, maths, dofs = self._osc, self._data, self._maths, self._dofs
        linear, angular = self._jacobian[:3], self._jacobian[3:]
        mujoco.mj_jacSite(self._model, data, linear, angular, self._site)
        mujoco.mj_fullM(self._model, self._mass, data.qM)
        # robosuite takes this block in Fortran order, which decides the products' rounding.
        jacobian, mass = self._jacobian.take(dofs, axis=1), self._mass.take(self._block.T).T

        offset = self._goal[0] - self._position
        turn = maths.orientation_error(self._goal[1], self._orientation)
        force = offset * osc.kp[:3] - linear.dot(data.qvel) * osc.kd[:3]
        torque = turn * osc.kp[3:] - angular.dot(data.qvel) * osc.kd[3:]
        _, inertia, angular_inertia, nullspace = maths.opspace_matrices(
            mass, jacobian, jacobian[:3], jacobian[3:]
        )
        wrench = np.concatenate([inertia.dot(force), angular_inertia.dot(torque)])
        torques = jacobian.T.dot(wrench) + data.qfrc_bias[dofs]
        torques += maths.nullspace_torques(
            mass, nullspace, osc.initial_joint, data.qpos[self._joints], data.qvel[dofs]
        )
        data.ctrl[self._actuators] = np.minimum(np.maximum(torques, self._low), self._high)
