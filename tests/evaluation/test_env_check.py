"""`subgoal-sac doctor` on a user's env."""

import json
import shlex
from contextlib import closing

import pytest

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.evaluation.env_check import EnvCheck, name_values

TASK = "gym/small_robots:Hand-v0"
QUICK = "--config.encoder.name=my_encoder:coarse_pixels", "--device=cpu"


def checker(proprio="", **options):
    env = {"kwargs": json.dumps(options), "proprio": proprio}
    return closing(EnvCheck(Config(env=env, episode_length=100), TASK))


@pytest.mark.slow
def test_it_finds_a_nested_robot_and_prints_a_command_that_a_shell_reads_back(cli):
    kwargs = '--config.env.kwargs={"layout": "nested", "picture": "float"}'
    result = cli("doctor", f"--env_name={TASK}", kwargs, *QUICK)
    *lines, _, command = result.out.splitlines()
    assert result.code == 0 and [line.split()[0] for line in lines] == ["ok"] * 8
    assert "float64 [96, 96, 3]" in result.out and "2 positions and a gripper" in result.out
    found = "--config.env.proprio=agent/qpos", "--config.demos.path=videos"
    words = shlex.split(command)
    assert words[:2] == ["subgoal-sac", "train"]
    assert set(words[2:]) == {f"--env_name={TASK}", kwargs, *QUICK, *found}


@pytest.mark.slow
def test_a_fault_ends_the_envs_checks_and_gives_no_command(cli):
    result = cli("doctor", "--env_name=gym/small_robots:Missing-v0", *QUICK)
    assert [line.split()[0] for line in result.out.splitlines()] == ["ok", "FAILED", "ok", "ok"]
    assert result.code == 1 and "Cannot make gym/small_robots:Missing-v0" in result.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "check", "kind", "message"),
    [
        ({"picture": "blank"}, "pictures", UserError, "is blank"),
        ({"fault": "frozen"}, "pictures", UserError, "does not change when the robot acts"),
        ({"fault": "unseeded"}, "seeding", UserWarning, "two different episodes"),
        ({"fault": "one start"}, "seeding", UserWarning, "the same first picture"),
        ({"fault": "no success"}, "success", UserError, "It had: solved"),
        ({"fault": "always solved"}, "success", UserError, "at its first step"),
        ({"layout": "blind"}, "proprioception", UserWarning, r"Nothing .* it has goal \(2\)"),
        ({"layout": "flat", "proprio": "[0:4]"}, "proprioception", UserWarning, r"at \[2, 3\]"),
        ({"proprio": "robot[0:2]"}, "proprioception", UserWarning, r"the actions at \[2\]"),
    ],
)
def test_each_fault_is_named_by_its_own_check(options, check, kind, message):
    with checker(**options) as env:
        for name, run in env.checks().items():
            if name == check:
                break
            run()
        with pytest.raises(kind, match=message):
            run()


@pytest.mark.slow
def test_the_proposal_has_the_gripper_and_all_of_a_quaternion():
    with closing(EnvCheck(Config(), "gym/turning_hand:TurningHand-v0")) as env:
        assert "3 positions and a gripper" in env.check_proprioception()
        assert env.settings_found == {"env.proprio": "hand"}


def test_values_are_named_as_env_proprio_takes_them():
    vectors = {"goal": 2, "hand": 3, "state": 6}
    assert name_values([2, 3, 4, 5, 6, 9], vectors) == "hand,state[0:2],state[4:5]"
    assert name_values([0, 1], {"": 2}) == "[0:2]"
