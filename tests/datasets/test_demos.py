from pathlib import Path

import numpy as np
import pytest
from common import read_demos

from subgoal_sac.core.keyframes import keyframes, moving

pytestmark = pytest.mark.slow

RECORD = ["record", "--env_name=door-open", "--config.render.image_size=32"]


def test_recording_goes_on_from_what_the_folder_holds(cli, caplog):
    assert cli(*RECORD, "--episodes=1", "--out=in two, é").code == 0
    assert cli(*RECORD, "--episodes=2", "--out=in two, é").code == 0
    assert "solved 2 of 2 attempts (100%)" in cli(*RECORD, "--episodes=2", "--out=at_once").out
    resumed, whole = read_demos(Path("in two, é")), read_demos(Path("at_once"))
    assert len(whole) == 2
    for first, second in zip(resumed, whole, strict=True):
        np.testing.assert_array_equal(first.frames, second.frames)
        assert len(first.actions) == len(first.frames) - 1
    assert "another task" in cli("record", "--env_name=reach", "--out=at_once").err

    episode = Path("at_once/episode_00001.npz")
    episode.write_bytes(episode.read_bytes()[:-40])
    assert len(read_demos(Path("at_once"))) == 1
    assert "episode_00001" in caplog.text


def test_recording_leaves_other_files_alone(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "holds other files" in cli(*RECORD, "--out=.").err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_an_expert_that_cannot_succeed_gives_up(cli):
    result = cli(*RECORD, "--out=demos", "--config.episode_length=2")
    assert "in 0 of 20 attempts" in result.err


def test_pauses_yield_no_repeated_keyframes():
    levels = [0] * 20 + [40, 80, 120] + [160] * 30
    frames = np.array(levels, np.uint8)[:, None, None, None] * np.ones((4, 4, 3), np.uint8)
    assert keyframes(frames[moving(frames)], 3)[:, 0, 0, 0].tolist() == [0, 80, 160]
