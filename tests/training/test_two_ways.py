"""Demos go both ways round an obstacle. Their mean would go through it."""

from pathlib import Path

import cv2
import gymnasium
import my_simulator
import numpy as np
import pytest
from toy import BRIEF, load_export, play, small

from subgoal_sac import api
from subgoal_sac.core.arrays import interpolate
from subgoal_sac.core.video import write_video
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.runs.saved_models import load_models

pytestmark = pytest.mark.slow

MIDDLE, RADIUS = np.array([0.5, 0.5]), 0.12


def side(path):
    """-1 or 1, once the path is known to clear the obstacle."""
    assert np.linalg.norm(path - MIDDLE, axis=1).min() > RADIUS
    return np.sign(path[np.abs(path[:, 1] - 0.5).argmin(), 0] - 0.5)


def test_samples_take_both_ways_and_none_goes_through(cli, tmp_path):
    class Obstacle(my_simulator.Reach):  # local, so that it travels to the workers by value
        def reset(self, **options):
            super().reset(**options)
            self.finger, self.target[0] = np.array([0.5, 0.2]), 0.35 + 0.3 * self.target[0]
            return self._observe(), {}

        def render(self):
            return cv2.circle(super().render(), (32, 32), 5, (0, 0, 0), -1)

    gymnasium.register("Obstacle-v0", Obstacle, max_episode_steps=80)
    env = gymnasium.make("Obstacle-v0")
    for seed in range(12):
        env.reset(seed=seed)
        toy, frames = env.unwrapped, []
        corners = np.array([toy.finger, MIDDLE + np.array([0.27 * (-1) ** seed, 0]), toy.target])
        for toy.finger in interpolate(corners, np.linspace(0, 2, 30)):
            frames.append(env.render())
        write_video(tmp_path / f"videos/{seed}.mp4", np.array(frames))
    config = small(tmp_path) | BRIEF | {"num_train_steps": 4000, "demos.check": False}
    # Its one validation episode is too few to judge by.
    config |= {"switch.collapse": 1, "threshold_for_vgen": 0, "planner.refit_frequency": 0}
    config |= {"planner.updates": 150, "diffusion.updates": 1500}
    run = api.train("gym/Obstacle-v0", demos=tmp_path / "videos", config=config)

    _, models, _ = load_models(run.folder, False, "cpu")
    (seen, _), sides = env.reset(seed=50), []
    for key in range(10):
        plan = build_agent(models).see(None, env.render(), seen["finger"], 0, key).plan
        sides.append(side(models.robot.pose_map.in_raw_units(plan.waypoints.poses)))
        blue = (plan.frames[..., 2].astype(int) - plan.frames[..., 0]).clip(0)[:, 26:38]
        left, right = (half.sum() for half in np.split(blue, 2, axis=2))
        assert plan.generated and max(left, right) > 5 * min(left, right)
        assert np.sign(right - left) == sides[-1], "the frames show the way that the path takes"
    assert set(sides) == {-1, 1}

    assert cli("export", f"--run={run.folder}", "--out=robot").code == 0
    exported = load_export(Path("robot"))
    assert {side(play(exported, env, 50)[1]) for _ in range(8)} == {-1, 1}
