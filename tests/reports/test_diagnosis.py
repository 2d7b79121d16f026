"""The page names the true cause, given real first frames of Meta-World."""

import numpy as np
import pytest

from subgoal_sac.config import Config
from subgoal_sac.core.episode import Episode
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.signals import scene_signals
from subgoal_sac.reports.diagnosis import causes
from subgoal_sac.runs.evidence import Evidence

pytestmark = pytest.mark.slow

CONFIG = Config(demos={"path": "videos"}).for_task("door-open")
FAILING = {
    "success_rate": 0,
    "demo_frames": 80,
    "progress_of_failures": 0.2,
    "progress_of_demos": 1,
}
ROW = {
    "success_rate": "0",
    "base_success_rate": "0",
    "plan_source": "video",
    "generated_share": "1",
}


@pytest.fixture(scope="module")
def firsts():
    with EnvPool(CONFIG.env_settings("door-open,drawer-open"), 1, 1) as pool:
        return [np.stack([p.call("reset", s).frame for s in range(20)]) for p in pool.by_task()]


def diagnose(filmed, live, **row):
    signals = FAILING | scene_signals(filmed, [Episode(0, 0, frames=[frame]) for frame in live])
    evidence = Evidence("door-open", 1, None, {}, signals, [], {"stalls": np.array([1, 5, 0])})
    return causes(evidence, ROW | row, CONFIG)


def test_mirrored_demos(firsts):
    (cause,) = diagnose(firsts[0][:10, :, ::-1], firsts[0][10:])
    assert "mirrored" in cause and "demos.flip=horizontal" in cause


def test_demos_of_another_task(firsts):
    (cause,) = diagnose(firsts[1][:10], firsts[0][10:])
    assert "another task" in cause


def test_sound_demos_are_not_blamed(firsts):
    harm, stall = diagnose(firsts[0][:10], firsts[0][10:], base_success_rate="0.5")
    assert "SAC does harm: 0%, and its teacher 50%" in harm
    assert stall.startswith("5 of 6 failures stall before subgoal 2")
