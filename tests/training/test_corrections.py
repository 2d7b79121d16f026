"""Corrections and instructions, from an env in which a script stands in for the person."""

import helped
import my_simulator
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy import BLIND, rows, small

from subgoal_sac import api
from subgoal_sac.runs.checkpoints import Checkpoints

pytestmark = pytest.mark.slow

SCENE = {"env.proprio": "finger", "render.image_size": 64}
TEXTS = []


def noting_planner(frame, text):
    TEXTS.append(text)
    return np.stack([frame] * 8)


def trained(folder, **changes):
    my_simulator.write_videos(folder / "videos", 5)
    config = small(folder) | {"save_video": False, "sac.compile": False} | changes
    return api.train(helped.TASK, demos=folder / "videos", config=config, device="cpu").folder


def test_sac_without_a_teacher_learns_from_corrections_until_it_needs_none(tmp_path):
    config = {"base_policy": "none", "use_hand": False, "action_repeat": 1, "log_frequency": 300}
    config |= {"num_seed_steps": 600, "num_train_steps": 2400, "threshold_for_vgen": 2}
    config |= {"reward.progress": 0, "sac.actor_tau": 0.02, "env.kwargs": {"keys": "gym_hil"}}
    run = trained(tmp_path, **config)
    assert float(rows(run)[-1]["success_rate"]) >= 0.7
    board = EventAccumulator(str(run / "tb")).Reload()
    shares = [event.value for event in board.Scalars("training/corrected_share")]
    assert shares[0] > 2 * shares[-1]
    replay = Checkpoints(run).newest()["learner"]["replay"]["data"]
    with_help = replay["corrected"].any(1)
    assert replay["success"][with_help].any() and not replay["solved"][with_help].any()
    np.testing.assert_allclose(replay["actions"][replay["corrected"]].norm(dim=1), 1, atol=1e-5)


def test_a_success_that_took_a_correction_is_not_the_policys():
    def away(batch):
        return np.tile([0.0, -1.0], (len(batch["state"]), 1))

    result = api.evaluate(away, helped.TASK, config=SCENE, episodes=4)
    assert result["success_rate"] == 0
    assert max(row["finish_step"] for row in result["rollouts"]) < 60, "the person did finish"


@pytest.mark.parametrize(("asked", "texts"), [("", {"go left", "go right"}), ("wait", {"wait"})])
def test_an_evaluated_policy_gets_each_episodes_instruction(asked, texts):
    told = {}

    def act(batch):
        for episode, text in zip(batch["episode_id"], batch["instruction"], strict=True):
            assert told.setdefault(episode, text) == text
        return np.zeros((len(batch["state"]), 30, 2))

    api.evaluate(act, helped.TASK, config=SCENE, episodes=8, instruction=asked)
    assert set(told.values()) == texts


def test_an_outside_planner_gets_them_in_training_and_afterwards(tmp_path):
    config = BLIND | {"planner.source": f"{__name__}:noting_planner", "practice.steps": 0}
    config |= {"num_seed_steps": 240, "num_train_steps": 700, "env.kwargs": {"keys": ""}}
    config |= {"diffusion.updates": 2000, "switch.check_frequency": 100, "guide.episodes": 1}
    run = trained(tmp_path, **config)
    assert {"go left", "go right"} <= set(TEXTS)
    TEXTS.clear()
    api.evaluate(run, episodes=6)
    assert set(TEXTS) == {"go left", "go right"}
