import csv
import json
import signal
from pathlib import Path

import av
import numpy as np
import pytest
import users_code
from conftest import SLIDER

from subgoal_sac.api import UserError, evaluate
from subgoal_sac.evaluation.results import Folder

SCENE = {"episode_length": 20, "render.image_size": 64}
FLAGS = [f"--env_name={SLIDER}", *(f"--config.{key}={value}" for key, value in SCENE.items())]


def rollouts(policy, **options):
    return evaluate(policy, SLIDER, config=SCENE, **{"episodes": 1, **options})["rollouts"]


def test_an_episode_stops_at_success_inside_a_chunk_and_leaves_its_files(cli):
    keep = "--out=out", "--videos=1", "--dump", "--trajectories=successes"
    result = cli("evaluate", "--policy=users_code:push", *FLAGS, "--episodes=2", "--json", *keep)
    report = json.loads(result.out)
    assert (report["success_rate"], report["episodes"], report["success_low"]) == (1, 2, 0.3424)
    row, dump = report["rollouts"][0], np.load(next(Path("out/dumps").glob("*trial000.npz")))
    steps = row["finish_step"]
    assert (row["best_reward"], row["best_reward_step"]) == (56, steps)
    assert dump["images/render"].shape == (row["policy_calls"], 1, 64, 64, 3)
    assert row["policy_calls"] == -(-steps // 4)
    (video,) = Path("out/videos").iterdir()
    assert video.name.endswith("Slider-v0_trial000_success.mp4")
    with av.open(video) as container:
        assert len(list(container.decode())) == steps + 1
    with Path("out/episodes.csv").open() as file:
        assert [line["finish_step"] for line in csv.DictReader(file)][:1] == [str(steps)]
    demos = json.loads(cli("inspect", "out/demos", f"--env_name={SLIDER}", "--json").out)
    assert (demos["lengths"][0], demos["actions"], demos["problems"]) == (steps + 1, True, [])


def test_keys_that_cannot_change_the_policy_are_named(caplog):
    config = SCENE | {"cores": 1, "switch": {"guard": False}, "reward.progress": 0}
    evaluate(users_code.push, SLIDER, config=config, episodes=1)
    assert "the policy ignores switch.guard, reward.progress." in caplog.text


def test_history_and_latency_are_in_single_steps():
    users_code.CALLS.clear()
    rollouts(users_code.push, history=2, latency=1, execute=3, state="low_dim")
    first, second = (batch["state"][0, :, 0] for batch in users_code.CALLS[:2])
    assert second - first == pytest.approx([4, 8])  # steps 1 and 2, when 3 have been taken
    films = users_code.CALLS[1]["images"]["render"][0]
    assert [frame[44, :, 0].argmax() for frame in films] == second.round().tolist()


def test_an_episode_is_the_same_for_any_number_of_workers_and_a_group_shares_its_start():
    options = {"episodes": 2, "group": 3, "sampler": "coherence", "execute": 2, "noise": 0.5}
    alone, many = (rollouts(users_code.stagger, num_envs=count, **options) for count in (1, 4))
    assert alone == many
    assert len({row["best_reward"] for row in alone}) > 3
    users_code.CALLS.clear()
    rollouts(users_code.push, episodes=2, group=2, state="low_dim")
    a, b, c, d = users_code.CALLS[0]["state"].ravel()
    assert a == b != c == d


def test_an_interrupted_evaluation_goes_on(cli, monkeypatch):
    command = (
        "evaluate",
        "--policy=users_code:stagger",
        *FLAGS,
        "--episodes=5",
        "--trajectories=all",
    )
    assert cli(*command, "--out=whole").code == 0
    add = Folder.add

    def interrupt(folder, rollout, settings):
        add(folder, rollout, settings)
        if rollout.trial == 2:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "add", interrupt)
        assert cli(*command, "--out=cut").code == 130
    journal = Path("cut/episodes.jsonl")
    journal.write_bytes(journal.read_bytes()[:-9])
    assert "already has 2" in cli(*command, "--out=cut", "--num_envs=1").err
    for name in ("episodes.csv", "summary.csv", *Path("whole").glob("demos/*/demos.json")):
        path = Path("whole", name) if isinstance(name, str) else name
        assert path.read_text() == Path("cut", *path.parts[1:]).read_text()
    assert "execute was 0, now 2" in cli(*command, "--out=cut", "--execute=2").err


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (lambda _: np.full((1, 4, 2), np.nan), {}, "not finite"),
        (lambda _: np.zeros((1, 4, 3)), {}, "actions of 3 values"),
        (lambda _: np.zeros((5, 4, 2)), {}, r"shape \(5, 4, 2\)"),
        (lambda _: 1 / 0, {}, "ZeroDivisionError.*test_evaluate.py"),
        (users_code.push, {"execute": 5}, "chunks of 4"),
        (users_code.push, {"sampler": "sg"}, "denoiser"),
        (users_code.push, {"sampler": "bid"}, "weak_policy"),
        (users_code.push, {"sampler": "ema"}, "was not run"),
        (users_code.push, {"sampler": "contrast"}, "all the same"),
        (users_code.push, {"actions": "absolute"}, "no absolute"),
        (users_code.push, {"videos": 1}, "Pass --out"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(policy, options, message):
    with pytest.raises(UserError, match=message):
        rollouts(policy, **options)


def test_metaworlds_reward_is_the_stock_one():
    from subgoal_sac.core import seeds
    from subgoal_sac.envs.adapters.metaworld import stock_env

    stock, action = stock_env("assembly"), np.float32([0, 0.3, -0.5, 0])
    stock.seed(seeds.start(seeds.Stream.EVALUATION_START, 0))
    stock.reset()
    best = max(stock.step(action)[1] for _ in range(20))
    result = evaluate(lambda _: [[action] * 20], "assembly", config=SCENE, episodes=1)
    assert result["rollouts"][0]["best_reward"] == best


@pytest.mark.parametrize("observation", ["low_dim", "image"])
def test_a_cloned_diffusion_policy_solves_its_task(cli, tiny, observation):
    options = [flag for flag in tiny if flag.startswith("--config")]
    clone = (
        "clone",
        "--env_name=drawer-close",
        "--out=policy.pt",
        "--updates=300",
        *options,
        "--config.demos.episodes=6",
    )
    assert cli(*clone, f"--observation={observation}").code == 0
    assert "already exists" in cli(*clone).err
    sampler = "bid" if observation == "low_dim" else "sgac"
    assert evaluate("policy.pt", episodes=2, sampler=sampler)["success_rate"] == 1
