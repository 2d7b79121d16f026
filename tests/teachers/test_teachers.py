"""Following waypoints, and exploring around them."""

import numpy as np
import pytest
from grasping import GRIPPER

from subgoal_sac.core.arrays import interpolate
from subgoal_sac.core.plans import Observation, Plan, Tracking, Waypoints
from subgoal_sac.robots.dynamics import InverseDynamics, Trajectory, as_actions, as_moves
from subgoal_sac.teachers.exploration import TrajectoryNoise, action_noise, pink_noise
from subgoal_sac.teachers.follower import Follower

ROBOTS = {
    "deltas": lambda pose, speed, action: pose + 0.1 * action,
    "lagging deltas": lambda pose, speed, action: pose + 0.4 * speed + 0.06 * action,
    "swapped axes": lambda pose, speed, action: pose + 0.1 * action[::-1] * [1, -1],
    "absolute targets": lambda pose, speed, action: pose + 0.6 * (2 * action + 1 - pose),
}


def roll_out(robot, act, steps=40):
    poses, actions = [np.zeros(2)], []
    for time in range(steps):
        actions.append(act(np.array(poses), time))
        poses.append(robot(poses[-1], poses[-1] - poses[max(time - 1, 0)], actions[-1]))
    return Trajectory(np.array(poses), np.array(actions))


@pytest.mark.parametrize("robot", ROBOTS.values(), ids=ROBOTS)
def test_hindsight_teaches_any_robot_to_follow_a_path(robot):
    rng = np.random.default_rng(0)
    scripts = [interpolate(rng.uniform(-1, 1, (10, 2)), np.arange(40) / 4) for _ in range(8)]
    episodes = [roll_out(robot, lambda _, time, script=script: script[time]) for script in scripts]
    dynamics = InverseDynamics.fit(episodes, has_gripper=False)
    path = interpolate(np.array([[0, 0], [0.6, 0], [0.6, 0.6]]), np.arange(41) / 15)
    plan = Plan(None, None, None, Waypoints(path, None, None, None), generated=False)

    def follow(poses, time):
        obs, velocity = Observation(None, None, poses[-1], None, None), poses[-1] - poses[-2:][0]
        return Follower(dynamics, 1).act(obs, velocity, plan, Tracking(None, None, time))

    found = roll_out(robot, follow)
    assert np.abs(found.poses - path).max() < 0.06
    assert np.abs(found.poses[-1] - path[-1]).max() < 0.02


def test_exploration_is_wide_only_where_the_demos_are_unfamiliar():
    uncertainty, path = np.repeat([0.05, 0.7], 20), (np.zeros((40, 3)), np.linspace(0, 1, 40))
    noises = (TrajectoryNoise(GRIPPER, uncertainty, 0.3, 9, key) for key in range(50))
    found = np.stack([noise.offsets(*path) for noise in noises])
    assert found[:, 20:, :2].std() > 5 * found[:, :20, :2].std() > 0
    calm = found[:, 20:, :2].std((1, 2)) < 2 * found[:, :20, :2].std()
    assert 0.3 < calm.mean() < 0.7, "the others keep near the path, so that some of them grasp"


def test_some_episodes_of_data_collection_let_go_at_the_end():
    poses, progress = np.zeros((40, 3)), (np.arange(40) / 32).clip(max=1)
    poses[10:, 2] = 1
    noises = (TrajectoryNoise(GRIPPER, np.zeros(2), 0.3, 9, key) for key in range(100))
    closed = np.stack([(poses + n.offsets(poses, progress))[:, 2] > 0.5 for n in noises])
    assert 0.15 <= (closed[:, 15:32].all(1) & ~closed[:, 32:].any(1)).mean() <= 0.45


@pytest.mark.parametrize("steps", [1, 7, 50])
def test_pink_noise_has_unit_variance(steps):
    assert pink_noise(np.random.default_rng(0), steps, 4000).std() == pytest.approx(1, abs=0.03)


def test_sacs_noise_lasts_and_its_size_differs_between_episodes():
    found = np.stack([action_noise(key, 50, 4) for key in range(100)])
    assert np.corrcoef(found[:, 5:].ravel(), found[:, :-5].ravel())[0, 1] > 0.25
    calm, wild = np.quantile(found.std((1, 2)), [0.2, 0.8])
    assert wild > 3 * calm


@pytest.mark.parametrize("name", ["deltas", "absolute targets"])
def test_a_move_of_zero_holds_any_robot_still_and_moves_turn_back_into_actions(name):
    rng, robot = np.random.default_rng(0), ROBOTS[name]
    scripts = [interpolate(rng.uniform(-1, 1, (10, 2)), np.arange(40) / 4) for _ in range(8)]
    episodes = [roll_out(robot, lambda _, time, script=script: script[time]) for script in scripts]
    dynamics, poses = InverseDynamics.fit(episodes, has_gripper=False), rng.uniform(0, 2, (9, 2))
    held = as_actions(dynamics, poses, np.zeros((9, 2)))
    np.testing.assert_allclose(robot(poses, 0, held), poses, atol=0.03)
    chunks = rng.uniform(-1, 1, (9, 6))
    found = as_actions(dynamics, poses, as_moves(dynamics, poses, chunks))
    np.testing.assert_allclose(found, chunks, atol=1e-6)


def test_an_axis_that_the_demos_hardly_use_is_explored_least():
    paths = np.linspace(0, [1, 0.001, 0], 20)[None]
    dynamics = GRIPPER._replace(weights=np.eye(7, 2))
    np.testing.assert_allclose(dynamics.action_units(paths), [1, 0.25, 1])
