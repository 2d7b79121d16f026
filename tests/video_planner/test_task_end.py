"""Videos that go on after their task, and ones whose task is the trip out and back."""

import gymnasium
import my_simulator
import numpy as np
import pytest
from toy import BRIEF, small

from subgoal_sac import api
from subgoal_sac.core.video import write_video
from subgoal_sac.runs.saved_models import load_models
from subgoal_sac.video_planner import task_end
from subgoal_sac.video_planner.timeline import Timeline

OUT_AND_BACK = np.r_[0:11, 9:-1:-1]


def lengths(shares, grips=0):
    path = np.c_[OUT_AND_BACK, np.broadcast_to(grips, 21)]
    frames = np.outer([1, 2], np.arange(21))
    line = Timeline(np.stack([path, path]), None, frames, None)
    return task_end.task_lengths(shares, line, np.array([1, 0])).tolist()


def test_demos_end_at_the_success_or_at_a_turn_just_before_it():
    assert lengths([0.35, 0.4, 0.4, 0.9]) == [9, 17]
    assert lengths([0.65] * 4) == [11, 21]


def test_demos_never_lose_a_release_that_the_success_needed():
    assert lengths([0.65] * 4, grips=np.arange(21) < 12) == [13, 25]


def test_a_few_lucky_successes_cut_nothing():
    assert task_end.comes_early([0.5] * 4)
    assert not task_end.comes_early([0.5] * 3)
    assert not task_end.comes_early([0.5] * 4 + [0.9] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("must_return", [False, True], ids=["way home", "round trip"])
def test_the_envs_own_successes_tell_whether_the_way_back_is_the_task(must_return, tmp_path):
    class Trip(my_simulator.Reach):  # local, so that it travels to the workers by value
        def reset(self, **options):
            seen = super().reset(**options)
            self.home, self.visited = self.finger.copy(), False
            return seen

        def step(self, action):
            seen, reward, there, over, _ = super().step(action)
            self.visited |= there
            is_home = np.linalg.norm(self.finger - self.home) < 0.08
            solved = bool(self.visited and (is_home or not must_return))
            return seen, reward, solved, over, {"success": solved}

    gymnasium.register(name := f"Trip{must_return}-v0", Trip, max_episode_steps=80)
    toy = Trip()
    for seed in range(12):
        toy.reset(seed=seed)
        frames, path = [], toy.home + OUT_AND_BACK[:, None] / 10 * (toy.target - toy.home)
        for toy.finger in path:
            frames.append(toy.render())
        write_video(tmp_path / f"videos/{seed}.mp4", np.array(frames))
    config = small(tmp_path) | BRIEF | {"num_train_steps": 3000, "threshold_for_vgen": 2}
    config |= {"use_sac": False, "keypoints.updates": 100, "guide.fit_updates": 10}
    run = api.train(f"gym/{name}", demos=tmp_path / "videos", config=config)

    prior = load_models(run.folder, False, "cpu")[1].tasks[0].prior
    gone = np.linalg.norm(prior.paths[:, : prior.end + 1] - prior.paths[:, :1], axis=2).mean(0)
    assert gone[-1] < 0.2 * gone.max() if must_return else gone[-1] > 0.8 * gone.max()
