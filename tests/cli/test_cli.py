import re
from pathlib import Path

import pytest
from common import ROOT

from subgoal_sac.config import Config, flatten
from subgoal_sac.config.loading import load_config
from subgoal_sac.core import seeds

pytestmark = pytest.mark.slow

TRAIN = ["train", "--env_name=door-open"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean train"),
        (["train"], "--env_name"),
        (["train", "--env_name=door-opne"], "Did you mean door-open"),
        ([*TRAIN, "--sed=1"], "Did you mean --seed"),
        ([*TRAIN, "--epsilon=1"], "Did you mean --config.epsilon"),
        ([*TRAIN, "--seed=-1"], "seed=-1"),
        ([*TRAIN, "--num_envs=0"], "num_envs=0"),
        ([*TRAIN, "--device=tpu"], "No device 'tpu'"),
        ([*TRAIN, "--device=cuda:99"], "No device 'cuda:99'"),
        ([*TRAIN, "--experiment_name=../up"], "inside save_dir"),
        ([*TRAIN, "--config=absent.py"], "absent.py does not exist"),
        ([*TRAIN, "--config.sac.batchsize=3"], "Did you mean sac.batch_size"),
        ([*TRAIN, "--config.sac.discount=1.5"], "sac.discount='1.5'"),
        ([*TRAIN, "--config.threshold_for_vgen=nan"], "finite"),
        ([*TRAIN, "--config.num_train_steps=1.5"], "num_train_steps=1.5"),
        ([*TRAIN, "--config.action_execute_dim=2"], "cannot exceed chunk_len"),
        ([*TRAIN, "--config.render.camera=ceiling"], "corner2"),
        ([*TRAIN, "--config.demos.path=nowhere"], "no demos at nowhere"),
        ([*TRAIN, "--config.replay_buffer_capacity=1e10"], "Lower replay_buffer_capacity"),
        ([*TRAIN, "--config.planner.source=absent:plan"], "absent:plan failed"),
        ([*TRAIN, "--config.planner.source=math:hypot"], "math:hypot failed with TypeError"),
        ([*TRAIN, "--config.reward_model.source=absent:score"], "absent:score failed"),
        (["train", "--env_name=door-open,Lift"], "share a simulator"),
        (["train", "--env_name=Door"], "no scripted expert"),
        (["planner", "--env_name=reach"], "Say what to do"),
        (["evaluate", "--policy=json:loads"], "Pass --env_name"),
        (["evaluate", "--policy=json:loads", "--sampler=best"], "sampler='best'"),
        (["evaluate", "--run=nowhere"], "has no checkpoint"),
        (["sweep", "--tasks=reach", "--vary=epsilon=0.1,7"], "epsilon='7'"),
        (["sweep", "--tasks=reach", "--seeds=0,x"], "seed='x'"),
        (["sweep", "--tasks=reach", "--device=tpu"], "No device 'tpu'"),
        (["report", "."], "No run under"),
    ],
)
def test_a_mistake_gets_its_cause_before_any_work(cli, tmp_path, arguments, message):
    result = cli(*arguments)
    assert result.code == 1
    assert message in result.err
    assert not [path for path in tmp_path.rglob("[!.]*") if path.is_file()]


def test_rl_config_is_the_packaged_defaults():
    assert load_config(str(ROOT / "configs/rl.py"), {}) == Config()


def test_overrides_are_read_as_users_type_them():
    config = load_config(None, {"num_train_steps": "2e5", "use_hand": "False", "save_dir": "007"})
    assert (config.num_train_steps, config.use_hand, config.save_dir) == (200_000, False, "007")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = tmp_path / "mine.YAML"
    path.write_bytes("save_dir: é\r\nsac:\r\n  actor_lr: 1e-4\r\n".encode(encoding))
    assert load_config(str(path), {}) == Config(save_dir="é", sac={"actor_lr": 1e-4})


def test_a_yaml_mistake_gets_its_line(cli):
    Path("tabs.yaml").write_text("sac:\n\tbatch_size: 3\n")
    assert "line 2: found character '\\t'" in cli(*TRAIN, "--config=tabs.yaml").err


def test_the_manual_gives_every_key_with_its_default():
    rows = re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|", (ROOT / "docs/config.md").read_text(), re.M)
    documented = {key: value.strip('"') for key, value in rows}
    assert documented.keys() == flatten(Config().model_dump()).keys()
    assert load_config(None, documented) == Config()


def test_no_two_streams_share_a_start():
    extremes = (0, 1, 2**32 - 1)
    starts = [seeds.start(s, i, seed) for s in seeds.Stream for i in extremes for seed in extremes]
    assert len(set(starts)) == len(starts)


def test_doctor_passes_here_and_names_what_fails(cli):
    result = cli("doctor", "--device=tpu", "--config.encoder.name=timm/resnet18.a1_in1k")
    assert [line.split()[0] for line in result.out.splitlines()] == ["ok", "ok", "ok", "FAILED"]
    assert result.code == 1
    assert "Use --device=auto" in result.out


def test_doctor_gives_the_fix_for_a_wrong_version(monkeypatch):
    from subgoal_sac.cli import doctor

    monkeypatch.setattr(doctor.metadata, "requires", lambda _: ["numpy<1", "no-such-package"])
    with pytest.raises(doctor.UserError, match="Run: pip install 'numpy<1' 'no-such"):
        doctor.check_versions()
