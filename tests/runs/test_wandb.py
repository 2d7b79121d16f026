import shutil
import sys
from unittest import mock

import numpy as np
import pytest
from common import ROOT

from subgoal_sac.core.errors import UserError
from subgoal_sac.runs.event_writer import EventWriter
from subgoal_sac.runs.wandb_log import WandbLog


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run's folder, with W&B offline and its own files kept out of the home folder."""
    shutil.copy(ROOT / "tests/formats/v1/run/config.yaml", tmp_path)
    monkeypatch.setenv("SUBGOAL_SAC_WANDB", "robots")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "home"))
    return tmp_path


def test_wandb_gets_what_tensorboard_does_and_a_resume_joins_the_same_run(run):
    wandb = pytest.importorskip("wandb")
    frames = np.random.default_rng(0).integers(256, size=(2, 8, 8, 3), dtype=np.uint8)
    writer = EventWriter(run / "tb", {}, 0)
    writer.scalars({"training/return": 0.625}, 400)
    writer.pictures("evaluation/plans", frames[:1], 400)
    writer.pictures("evaluation/rollout", frames, 400)
    writer.close()
    resumed = EventWriter(run / "tb", writer.sizes(), 200)
    resumed.scalars({"training/return": 0.875}, 300)
    resumed.close()
    wandb.teardown()

    logs = list(run.glob("wandb/offline-run-*/*.wandb"))
    assert len({path.name for path in logs}) == 1
    records = b"".join(path.read_bytes() for path in logs)
    for text in ("robots", "door-open/0", "hidden_dim", "training/return", "0.625", "0.875"):
        assert text.encode() in records
    media = run.glob("wandb/offline-run-*/files/media/*/evaluation/*")
    assert {path.suffix for path in media} == {".png", ".gif"}


def test_wandb_is_needed_only_when_asked_for(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(UserError, match="needs the 'wandb' extra"):
        EventWriter(run / "tb", {}, 0)
    monkeypatch.delenv("SUBGOAL_SAC_WANDB")
    EventWriter(run / "tb", {}, 0).close()
    assert not (run / "wandb").exists()


def test_a_long_experiment_name_is_shortened_to_what_wandb_takes(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", wandb := mock.Mock())
    config = run / "config.yaml"
    config.write_text(
        config.read_text().replace("experiment_name: ", f"experiment_name: {'a' * 200}")
    )
    WandbLog("robots", run)
    given = wandb.init.call_args.kwargs
    assert (len(given["group"]), len(given["name"]), given["name"][-2:]) == (128, 128, "/0")
