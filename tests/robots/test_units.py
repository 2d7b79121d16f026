"""The acting code refuses readings in other units, and takes those that are only unusual."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace

import my_simulator
import numpy as np
import pytest
import toy
from turning_hand import Hand

from subgoal_sac import api
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.plans import Moment
from subgoal_sac.core.tasks import Body
from subgoal_sac.perception.observation import ObservationEncoder
from subgoal_sac.robots.calibration import calibrate

DEGREES = 180 / np.pi
BLIND = SimpleNamespace(
    each=lambda frames, use: [use(index, None) for index, _ in enumerate(frames)],
    project=lambda maps: np.zeros(0),
)


@cache
def trained(start, units=(1, 1, 1, 1)):
    """An encoder for a hand that begins at this yaw, and its readings in one more episode."""
    hand = Hand(lambda turn: turn.as_rotvec()[2], [0, 0, start], [[0, 0, 0.08]])
    *episodes, last = (each._replace(poses=each.poses * units) for each in hand.warm_up())
    seen = np.concatenate([episode.poses[:, :2] for episode in episodes])
    robot = calibrate(episodes, seen, Body.UNKNOWN, "last")
    return ObservationEncoder(BLIND, robot.pose_map), last.poses


def play(encoder, readings):
    obs, frame = None, np.zeros((4, 4, 3), np.uint8)
    for row in readings:
        (obs,) = encoder.encode([Moment(frame, row, 0, obs)])


@pytest.mark.parametrize(
    ("start", "trained_in", "factors", "named"),
    [
        (0, (1, 1, 1, 1), [1000, 1000, 1, 1000], "0, 1, 3"),
        (0, (1, 1, 1, 1), [1, 1, 1, 100], "3"),
        (0, (1, 1, 1, 1), [1, 1, DEGREES, 1], "2"),  # Zero is the same in any unit.
        (175, (1, 1, 1, 1), [1, 1, DEGREES, 1], "2"),  # Wrapping would hide it.
        (0, (1000, 1000, 1, 1), [0.001, 0.001, 1, 1], "0, 1"),
        (175, (1, 1, DEGREES, 1), [1, 1, 1 / DEGREES, 1], "2"),
    ],
)
def test_other_units_are_refused_within_a_few_steps(start, trained_in, factors, named):
    encoder, readings = trained(start, trained_in)
    play(encoder, readings)
    with pytest.raises(UserError, match=rf"readings at \[{named}\] .* units"):
        play(encoder, readings[:5] * factors)


@pytest.mark.parametrize("start", [0, 40, 175])  # From 40°, it never wraps in warm-up.
def test_readings_far_outside_the_warm_ups_range_are_taken(start):
    encoder, readings = trained(start)
    for shift in [2, -1, 0, 0], [-0.4, -0.1, 0, 0], [0, 0, -3, 0.03]:
        play(encoder, readings + shift)
    journey = readings[0] + np.outer(range(1000), [0.02, -0.02, 0.08, 0])
    if start:
        journey[:, 2] = np.angle(np.exp(1j * journey[:, 2]))
    play(encoder, np.r_[journey, readings])  # The caller forgets to reset.


@pytest.mark.slow
def test_a_loaded_policy_and_its_export_refuse_millimetres(tmp_path, cli):
    my_simulator.write_videos(tmp_path / "videos", 3)
    config = toy.small(tmp_path) | toy.BLIND | {"num_train_steps": 900, "save_video": False}
    run = api.train(toy.TASK, demos=tmp_path / "videos", config=config | {"cores": 1})
    assert cli("export", f"--run={run.folder}", "--out=robot").code == 0
    env = my_simulator.Reach()
    finger = env.reset(seed=0)[0]["finger"]
    for policy in api.load_policy(run.folder), toy.load_export(Path("robot")):
        with pytest.raises(ValueError, match="millimetres against metres"):
            policy.act(env.render(), 1000 * finger)
        assert policy.act(env.render(), 3 * finger).shape == (2,)
