import signal

import numpy as np
import pytest
import torch

from subgoal_sac import stopping
from subgoal_sac.config import PlannerConfig
from subgoal_sac.video_planner import training

CPU = torch.device("cpu")


def sliding_square(row):
    clip = np.full((3, 32, 32, 3), 60, np.uint8)
    for time, frame in enumerate(clip):
        frame[row : row + 8, 8 * time : 8 * time + 8] = 250
    return clip


CLIPS = np.stack([sliding_square(row) for row in (0, 12, 24)])


def settings(folder, updates):
    return PlannerConfig(
        image_size=32, width=16, lr=3e-3, demo_updates=updates, cache_dir=str(folder)
    )


def test_plans_follow_from_the_first_frame(tmp_path):
    planner = training.planner_from_demos(CLIPS, settings(tmp_path, 200), CPU)
    for clip in CLIPS:
        plan = planner.plan(clip[0], 3, np.random.default_rng(0))
        np.testing.assert_array_equal(plan[0], clip[0])
        standing_still = np.square(clip.astype(float) - clip[0]).mean()
        assert np.square(plan.astype(float) - clip).mean() < standing_still / 4


def test_stopped_training_goes_on_exactly_and_is_then_cached(tmp_path, monkeypatch):
    whole = training.planner_from_demos(CLIPS, settings(tmp_path / "whole", 6), CPU)
    loss, calls = training.denoising_loss, []

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGTERM)
        return loss(*arguments)

    stopping.install()
    monkeypatch.setattr(training, "denoising_loss", counted)
    with pytest.raises(stopping.Stopped):
        training.planner_from_demos(CLIPS, settings(tmp_path / "stopped", 6), CPU)
    stopping.received.clear()
    for _ in range(2):
        resumed = training.planner_from_demos(CLIPS, settings(tmp_path / "stopped", 6), CPU)
        torch.testing.assert_close(
            resumed.unet.state_dict(), whole.unet.state_dict(), atol=0, rtol=0
        )
    assert len(calls) == 6
