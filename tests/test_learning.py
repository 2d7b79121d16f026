"""A toy task, really learned from videos. Only a plan made for the start can solve it."""

import csv
import json
import signal
from types import SimpleNamespace

import gymnasium
import my_simulator
import numpy as np
import pytest
import torch
from conftest import ENCODER
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from subgoal_sac import api
from subgoal_sac.config import Config
from subgoal_sac.runs.checkpoints import Checkpoints
from subgoal_sac.training.switch import Switch

TASK = "gym/my_simulator:Reach-v0"
SMALL = {
    "env.proprio": "finger",
    "episode_length": 60,
    "num_seed_steps": 900,
    "practice.steps": 2400,
    "practice.refit_frequency": 600,
    "switch.check_frequency": 600,
    "num_eval_episodes": 20,
    "num_validation_episodes": 10,
    "save_video": False,
    "render.image_size": 64,
    "encoder.projection_dim": 16,
    "embedding.fit_updates": 200,
    "sac.hidden_dim": 32,
    "sac.compile": False,
    "planner": {"image_size": 32, "patch": 4, "width": 16, "updates": 60},
}


def caches(folder):
    return {"save_dir": str(folder / "runs"), "planner.cache_dir": str(folder / "planners")}


def rows(folder):
    with (folder / "eval.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reach")
    my_simulator.write_videos(folder / "videos")
    config = SMALL | caches(folder) | {"encoder.name": ENCODER, "num_train_steps": 20_000}
    config |= {"threshold_for_vgen": 0.3, "stop_when_solved": 0.9}
    return api.train(TASK, demos=folder / "videos", config=config, device="cpu")


def test_it_earns_the_switch_learns_and_stops_when_solved(run):
    (last,) = rows(run.folder)
    assert run.success_rate >= 0.9
    assert (last["plan_source"], last["generated_share"]) == ("video", "1.0")
    assert int(last["sim_steps"]) < 6000
    assert float(last["base_success_rate"]) >= 0.9
    assert 0 < float(last["pose_error"]) < my_simulator.NEAR / 3
    events = EventAccumulator(str(run.folder / "tb")).Reload()
    (switch,) = events.Scalars("planner/switched")
    earned = [e.step for e in events.Scalars("validation/success_rate") if e.value >= 0.3]
    assert switch.step == earned[0] >= 2400


def test_evaluate_repeats_the_runs_own_score(run, cli):
    score = json.loads(cli("evaluate", f"--run={run.folder}", "--json", "--num_envs=1").out)
    shared = {key: str(x) for key, x in score.items() if key in rows(run.folder)[-1]}
    assert len(shared) == 6 and shared.items() <= rows(run.folder)[-1].items()


def test_another_starts_plan_takes_it_to_the_wrong_place(run):
    assert api.evaluate(run.folder, plans="other_start")["success_rate"] <= 0.45 < run.success_rate
    assert api.evaluate(run.folder, plans="demo", episodes=2)["plan_source"] == "demo"


def test_a_loaded_policy_solves_it_in_a_plain_loop_from_pictures_of_another_size(run):
    policy, env, solved = api.load_policy(run.folder), gymnasium.make("Reach-v0"), []
    for seed in range(100, 110):
        (seen, _), over = env.reset(seed=seed), False
        policy.reset()
        while not over:
            action = policy.act(env.render().repeat(2, 0).repeat(2, 1), seen["finger"])
            seen, _, ended, timed_out, _ = env.step(action)
            over = ended or timed_out
        solved.append(ended)
    assert np.mean(solved) >= 0.8
    with pytest.raises(api.UserError, match="must be uint8"):
        policy.act(env.render() / 255, seen["finger"])


def test_a_simulator_an_encoder_a_reward_term_and_a_reader_come_from_outside(tmp_path):
    for seed in range(4):
        np.save(tmp_path / f"{seed}.npy", my_simulator.demo(seed))
    config = SMALL | caches(tmp_path)
    del config["episode_length"]
    config |= {
        "encoder.name": "my_encoder:coarse_pixels",
        "reward.extra": "my_reward_term:effort",
        "demos.reader": "my_demo_reader:npy_files",
        "reward": {"progress": 0, "success": 0},
        "num_train_steps": 1200,
        "num_eval_episodes": 1,
        "num_validation_episodes": 1,
        "threshold_for_vgen": 2,
    }
    torch.set_num_threads(2)
    handler = signal.getsignal(signal.SIGINT)
    try:
        run = api.train(
            lambda: gymnasium.make("my_simulator:Reach-v0"), demos=tmp_path, config=config
        )
        assert (torch.get_num_threads(), signal.getsignal(signal.SIGINT)) == (2, handler)
    finally:
        torch.set_num_threads(1)
    state = Checkpoints(run.folder).newest()
    replay = state["learner"]["replay"]["data"]
    assert state["job"].config.episode_length == 60
    assert state["policy"]["senses"]["project"]["basis"].shape == (16, 3 * 16 * 16)
    assert len(state["learner"]["demos"][0]) == 4
    torch.testing.assert_close(replay["rewards"], -0.01 * replay["actions"].square().sum(2))
    timed_out = replay["success"].sum(1) == 0
    assert timed_out.any() and (replay["terminated"] == ~timed_out).all()


@pytest.mark.parametrize(("validation", "due"), [(0.45, False), (0.5, True)])
def test_the_switch_waits_for_its_threshold(validation, due):
    plans, switch = SimpleNamespace(generator=None), Switch()
    switch.review(validation, SimpleNamespace(config=Config(threshold_for_vgen=0.5), plans=plans))
    assert switch.due == due
