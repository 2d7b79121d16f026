import csv
import json
import shutil
import signal
from pathlib import Path

import av
import numpy as np
import pytest
import torch
import users_code
from common import ROOT, SLIDER

from subgoal_sac.api import UserError, evaluate, load_policy
from subgoal_sac.core import storage, tensor_files
from subgoal_sac.evaluation import loading
from subgoal_sac.evaluation.policies.options import Options
from subgoal_sac.evaluation.policies.run import RunPolicy
from subgoal_sac.evaluation.results import Folder
from subgoal_sac.runs.packing import unpacked

pytestmark = pytest.mark.slow

SCENE = {"episode_length": 20, "render.image_size": 64}
RUN = ROOT / "tests/formats/v5/run"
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


def constant(*action):
    return lambda batch: np.tile(action, (len(batch["seed"]), 4, 1))


def test_keys_that_cannot_be_applied_are_refused(tmp_path):
    config = SCENE | {"cores": 1, "switch": {"guard": False}, "env.gripper": "none"}
    with pytest.raises(UserError, match=r"Cannot apply switch.guard, env.gripper to"):
        evaluate(users_code.push, SLIDER, config=config)
    (path := tmp_path / "config.yaml").write_text("sac: {hidden_dim: 7}")
    with pytest.raises(UserError, match=r"Cannot change sac.hidden_dim in"):
        evaluate(RUN, config_file=path)


def test_a_run_is_built_from_the_keys_that_may_change():
    plain, guarded = (loading.load(RUN, Options(), {"switch.guard": on}) for on in (False, True))
    assert plain.name != guarded.name


def test_another_function_of_the_same_name_never_gets_the_stored_score(tmp_path):
    out = str(tmp_path)
    assert not rollouts(constant(0, 0), out=out)[0]["success"]
    with pytest.raises(UserError, match="Pass --resume if"):
        rollouts(constant(6, 0), out=out)
    rollouts(constant(0, 0), out=out, resume=True, videos=1)
    assert len(list(tmp_path.glob("videos/*.mp4"))) == 1, "a video is asked for only now"


def test_a_run_is_known_by_more_than_its_actor(tmp_path, caplog):
    run = shutil.copytree(RUN, tmp_path / "run")
    options = {"config": {"episode_length": 8}, "episodes": 1, "out": str(tmp_path / "out")}
    first = evaluate(run, **options)
    with caplog.at_level("INFO", "subgoal_sac"):
        assert evaluate(run, **options) == first
    assert "already has 1" in caplog.text
    (path,) = run.glob("checkpoints/step_*.pt")
    state = unpacked(tensor_files.load(path))
    state["policy"]["tasks"][0]["clips"] //= 2
    tensor_files.save(state, path)
    with pytest.raises(UserError, match="holds another evaluation: policy was"):
        evaluate(run, resume=True, **options)


def test_a_states_fingerprint_sees_every_leaf_and_shape():
    trees = [{"a": [np.zeros(4)]}, {"a": [np.zeros((2, 2))]}, {"a": [np.ones(4)]}, {"a": None}]
    trees += [{"b": None}, {0: torch.zeros(2).bfloat16()}, {0: torch.ones(2).bfloat16()}]
    assert len(set(map(storage.tree_fingerprint, trees))) == len(trees)


def test_an_earlier_releases_folder_goes_on_with_resume(tmp_path):
    settings = {"policy": "the run with weights 0123456789ab", "stop_at_success": True}
    (tmp_path / "settings.json").write_text(json.dumps({"format_version": 1, "settings": settings}))
    row = {"task": SLIDER, "trial": 0, "member": 0, "success": True, "final_success": True}
    row["finish_step"] = 9
    (tmp_path / "episodes.jsonl").write_text(json.dumps(row) + "\n")
    options = {"config": SCENE, "episodes": 2, "out": str(tmp_path), "resume": True}
    result = evaluate(constant(0, 0), SLIDER, **options)
    assert (result["success_rate"], result["final_success_rate"]) == (0.5, None)


def test_final_success_is_given_only_where_episodes_run_on():
    def there_and_back(_):
        return [[[6, 0]] * 15 + [[-2, 0]] * 5]

    for stop, final in (True, None), (False, 0):
        result = evaluate(there_and_back, SLIDER, config=SCENE, episodes=1, stop_at_success=stop)
        assert (result["success_rate"], result["final_success_rate"]) == (1, final)


def test_clipped_actions_are_counted():
    for action, options in ((6.1, 0), {}), ((60, 0), {"clip_actions": True}):
        (row,) = rollouts(constant(*action), **options)
        assert row["clipped_actions"] == row["finish_step"]
    assert rollouts(constant(6, 1))[0]["clipped_actions"] == 0


def test_a_loaded_policy_gives_no_action_that_is_not_finite(monkeypatch):
    monkeypatch.setattr(RunPolicy, "sample", lambda *_: np.full((1, 1, 4, 4), np.nan))
    with pytest.raises(UserError, match="not finite"):
        load_policy(RUN).act(np.zeros((32, 32, 3), np.uint8), np.zeros(4))


def test_a_covered_camera_shows_only_the_first_frame_and_is_a_setting_of_the_folder(cli):
    users_code.CALLS.clear()
    command = "evaluate", "--policy=users_code:push", *FLAGS, "--episodes=1", "--out=out"
    assert cli(*command, "--disturb=cover_camera").code == 0
    assert [call["images"]["render"].any() for call in users_code.CALLS[:2]] == [True, False]
    assert "disturb was 'cover_camera', now 'none'" in cli(*command, "--resume").err


def test_a_disturbed_run_may_get_a_longer_time_limit():
    result = evaluate(RUN, config={"episode_length": 100}, episodes=1, disturb="cover_camera")
    assert result["rollouts"][0]["policy_calls"] == 100 // 4  # It was trained with 80 steps.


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
    assert "already has 2" in cli(*command, "--out=cut", "--num_envs=1", "--resume").err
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
        (users_code.push, {"resume": True}, "Pass --out"),
        (users_code.push, {"best": True}, "--best is for"),
        (users_code.push, {"plans": "expert"}, "--plans is for"),
        (users_code.push, {"weak_policy": "users_code:push"}, "used only by"),
        (constant(60, 0), {}, "gave 60 for action 0, but .* takes -2 to 6"),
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
