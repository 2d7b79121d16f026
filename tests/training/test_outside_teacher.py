"""A user's own policy as the teacher, on the toy finger."""

import threading
from contextlib import contextmanager

import helped
import my_policy
import numpy as np
import pytest
from toy import BLIND, TASK, rows, small

from subgoal_sac import api
from subgoal_sac.deploy.server import open_server
from subgoal_sac.evaluation.policies.function import FunctionPolicy
from subgoal_sac.runs.checkpoints import Checkpoints

pytestmark = pytest.mark.slow

BRIEF = BLIND | {"num_seed_steps": 240, "num_train_steps": 900, "threshold_for_vgen": 2}
BRIEF |= {"demos.episodes": 4, "guide.episodes": 4, "num_eval_episodes": 4, "save_video": False}
CALLS, FAILS_AFTER = [], [np.inf]


def noting(batch):
    if len(CALLS) >= FAILS_AFTER[0]:
        raise OSError("out of memory")
    CALLS.append(batch)
    return my_policy.act(batch)


def still(batch):
    return np.zeros((len(batch["state"]), 60, 2))


@pytest.fixture(autouse=True)
def _forgotten():
    CALLS.clear()
    FAILS_AFTER[0] = np.inf


def trained(folder, teacher=f"{__name__}:noting", task=TASK, options=None, **changes):
    config = small(folder) | BRIEF | {"base_policy": teacher} | changes
    return api.train(task, config=config | {"guide.options": options or {}}, device="cpu").folder


def replayed(run):
    return Checkpoints(run).newest()["learner"]["replay"]["data"]


def asked():
    return [episode for batch in CALLS for episode in batch["episode_id"]]


def test_a_teacher_that_fails_is_not_asked_twice_and_the_run_ends_the_same(tmp_path):
    whole, episodes = trained(tmp_path / "whole"), set(asked())
    assert next(iter(CALLS[0]["images"].values())).shape[1:] == (1, 256, 256, 3), "as in evaluate"
    FAILS_AFTER[0] = len(CALLS) - 1
    CALLS.clear()
    with pytest.raises(api.UserError, match="out of memory"):
        trained(tmp_path / "broken")
    CALLS.clear()
    FAILS_AFTER[0] = np.inf
    resumed = trained(tmp_path / "broken")
    assert len(set(asked())) == 4 < len(episodes) / 2
    assert replayed(whole)["actions"].equal(replayed(resumed)["actions"])
    last, lengths = rows(resumed)[-1], replayed(resumed)["duration"].sum().item() * 4
    assert lengths <= int(last["sim_steps"]) <= lengths + 4 * 60, "its steps count"
    CALLS.clear()
    api.evaluate(resumed, episodes=1)
    assert not CALLS


def test_its_episodes_are_the_same_whether_or_not_they_must_be_taken_again(tmp_path):
    options = {"render.image_size": 64, "render.quality": "smooth", "execute": 3}
    direct = replayed(trained(tmp_path / "direct", options=options))
    again = replayed(trained(tmp_path / "again", options=options | {"state": "low_dim"}))
    for name in "actions", "inputs", "success", "terminated":
        assert direct[name].equal(again[name]), name


def test_a_robot_that_does_not_repeat_is_taught_through_its_own_camera(tmp_path):
    kwargs = {"env.kwargs": {"keys": "", "repeats": False}, "demos.episodes": 2}
    assert replayed(trained(tmp_path, task=helped.TASK, **kwargs))["solved"].any()
    assert next(iter(CALLS[0]["images"].values())).shape[2] == 64
    assert {text for batch in CALLS for text in batch["instruction"]} <= {"go left", "go right"}
    with pytest.raises(api.UserError, match="do not repeat"):
        trained(tmp_path / "other", task=helped.TASK, options={"state": "low_dim"}, **kwargs)


@contextmanager
def restarting_server(after):
    """It goes down after that many answers, and is back on its port a second later."""
    answers, servers = [], []

    def start(port=0):
        servers.append(open_server(FunctionPolicy("teacher", act), "127.0.0.1", port))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return servers[-1].socket.getsockname()[1]

    def act(batch):
        answers.append(None)
        if len(answers) == after:
            servers[0].socket.close()
            threading.Timer(1, start, [port]).start()
            raise SystemExit  # Its thread ends, and the connection with it.
        return my_policy.act(batch)

    port = start()
    yield f"ws://127.0.0.1:{port}", servers
    servers[-1].shutdown()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_server_may_restart(tmp_path):
    with restarting_server(after=50) as (address, servers):
        assert rows(trained(tmp_path, address))[-1]["base_success_rate"]
    assert len(servers) == 2


@pytest.mark.parametrize(
    ("teacher", "changes", "message"),
    [
        ("folow", {}, "no file or folder. It must be auto, follow"),
        (f"{__name__}:still", {}, "solved no episode"),
        ("my_policy:act", {"use_sac": False}, "would learn nothing"),
        ("my_policy:act", {"use_success_flag": False}, "Set demos.path"),
        ("my_policy:act", {"options": {"actions": "absolute"}}, "cannot set actions"),
        ("my_policy:act", {"options": {"exceute": 2}}, "exceute"),
        ("follow", {"options": {"execute": 2}}, "guide.options would have no effect"),
    ],
)
def test_mistakes_are_named(tmp_path, teacher, changes, message):
    with pytest.raises(api.UserError, match=message):
        trained(tmp_path, teacher, **changes)
