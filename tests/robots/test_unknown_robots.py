"""What random episodes show of small Gymnasium robots, each against the known answer."""

import carrying
import my_simulator
import numpy as np
import pytest
from small_robots import Hand
from turning_hand import Hand as TurningHand

from subgoal_sac.core.episode import Episode
from subgoal_sac.perception.thumbnails import thumbnails
from subgoal_sac.robots.dynamics import Trajectory
from subgoal_sac.robots.proprioception import find_own_values, find_pose
from subgoal_sac.robots.random_actions import correlated_noise


def warm_up(env):
    """As a run's, with four simulator steps to an action."""
    trajectories, frames = [], []
    for seed in range(10):
        episode, seen = Episode(seed, seed), [env.reset(seed=seed)[0]]
        frames.append(env.render())
        for _ in range(20):
            episode.add_action(correlated_noise(episode, *env.action_space.shape))
            seen.append([env.step(episode.actions[-1])[0] for _ in range(4)][-1])
            frames.append(env.render())
        values = [np.concatenate([*x.values()]) if isinstance(x, dict) else x for x in seen]
        trajectories.append(Trajectory(np.array(values, float), np.stack(episode.actions)))
    return trajectories, thumbnails(np.stack(frames))


GRIPPERS = {
    "begins open, and sizes the hand": Hand(),
    "begins shut": Hand(begins=0.0),
    "begins half open": Hand(begins=0.5),
    "begins anywhere": Hand(begins=None),
    "shuts in one step": Hand(speed=1),
    "carries a block": carrying.Carry(),
}
ARMS = {
    "two axes": my_simulator.Reach(),
    "two axes on targets": Hand(last=None, targets=True),
    "a third axis that begins at the top": Hand(last="height", speed=0.02),
    "a short third axis that begins at the top": Hand(last="height", speed=0.05),
    "a third axis that begins half way": Hand(last="height", speed=0.05, begins=0.5),
}


@pytest.mark.parametrize("name", GRIPPERS | ARMS)
def test_a_gripper_is_told_from_an_arms_last_axis(name):
    assert find_pose(*warm_up((GRIPPERS | ARMS)[name]), "auto")[1] == (name in GRIPPERS)


@pytest.mark.parametrize("targets", [False, True])
def test_the_hand_and_fingers_are_told_from_objects_offsets_velocities_and_a_clock(targets):
    episodes, _ = warm_up(Hand(layout="flat", targets=targets))
    assert find_own_values(episodes) == [0, 1, 6, 7]


@pytest.mark.parametrize("shuts_at", [0, 0.5, -0.8])
def test_a_gripper_that_is_only_open_or_shut_is_the_robots_own(shuts_at):
    hand = TurningHand(lambda turn: turn.as_rotvec()[2], [0, 0, 0], [[0, 0, 0.05]], shuts_at)
    assert find_own_values(hand.warm_up()) == [0, 1, 2, 3]
