"""Toy runs that are broken on purpose: what they print, and the cause that their page names."""

import re

import gymnasium
import my_simulator
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy import rows, small

from subgoal_sac import api
from subgoal_sac.core.video import write_video
from subgoal_sac.reports.run_page import write_page
from subgoal_sac.runs import validations
from subgoal_sac.training.run_state import RunState

pytestmark = pytest.mark.slow

SHORT = {
    "num_seed_steps": 600,
    "practice.steps": 1200,
    "practice.early_switch": 0.9,
    "num_train_steps": 1500,
    "switch.check_frequency": 400,
    "log_frequency": 100,
    "num_eval_episodes": 10,
    "num_validation_episodes": 4,
    "quick_evaluation": True,
    "keypoints.updates": 120,
    "embedding.fit_updates": 30,
    "demos.check": False,
}


def train(folder, hidden=False, filmed=1.0, **options):
    """`hidden` paints the red target over, and the videos have only their first part."""

    def shown(frame):
        return np.where(hidden & (frame[..., :1] > frame[..., 2:]), np.uint8(230), frame)

    def make():
        env = my_simulator.Reach()
        env.render = lambda: shown(my_simulator.Reach.render(env))
        return gymnasium.wrappers.TimeLimit(env, 60)

    for seed in range(20):
        frames = shown(np.stack(my_simulator.demo(seed)))
        write_video(folder / f"videos/{seed}.mp4", frames[: int(filmed * len(frames))])
    return api.train(make, demos=folder / "videos", config=small(folder) | SHORT, **options)


def test_a_goal_that_the_camera_does_not_show_is_named(tmp_path):
    run = train(tmp_path, hidden=True)
    assert "cannot see where its object or goal is" in write_page(run.folder, tmp_path / "page")[0]


def test_a_run_on_demos_that_stop_early_says_how_it_goes_and_why(tmp_path, caplog, monkeypatch):
    # Otherwise, whether there are checks would turn on a few lucky training episodes.
    monkeypatch.setattr("subgoal_sac.training.switch.WHILE_EXPLORING", 0)
    run = train(tmp_path, filmed=0.5)
    assert "the demos stop before the task is done" in write_page(run.folder, tmp_path / "page")[0]

    checks = validations.read(run.folder)
    assert [check.cut_short for check in checks] == [True, True, False]
    printed = re.findall(r"Step (\d+): validation 0% \(0 of (\d+) episodes", caplog.text)
    assert printed == [(str(check.sim_steps), str(check.episodes)) for check in checks]
    assert "Success: 0% of 10 episodes, on demo plans, by SAC" in caplog.messages[-3]
    assert "validation has 0%, and threshold_for_vgen is 30%" in caplog.messages[-2]
    assert caplog.messages[-1] == f"Next, see why it fails: subgoal-sac report {run.folder}"
    events = EventAccumulator(str(run.folder / "tb")).Reload()
    critic, actor = (events.Scalars(f"training/{name}_loss") for name in ("critic", "actor"))
    assert critic[0].step == actor[0].step < SHORT["practice.steps"]
    assert all(event.value for event in critic + actor)

    # A crash after a validation, and before its checkpoint, must not leave it in twice.
    def crash_after_a_validation(run, models, act_with=RunState.act_with):
        if run.progress.validations:
            raise ZeroDivisionError
        act_with(run, models)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RunState, "act_with", crash_after_a_validation)
        train(tmp_path, filmed=0.5, experiment_name="crashed")
    resumed = train(tmp_path, filmed=0.5, experiment_name="crashed")
    assert validations.read(resumed.folder) == checks
    scores = [[row | {"wall_s": 0} for row in rows(each.folder)] for each in (run, resumed)]
    assert scores[0] == scores[1]
