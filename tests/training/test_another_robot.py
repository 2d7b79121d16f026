"""A finger really learns to push from videos of a bar, which begins elsewhere and is wider."""

from unittest import mock

import gymnasium
import numpy as np
import pushing
import pytest
from common import ENCODER
from toy import BLIND, play, rows, small

from subgoal_sac import api
from subgoal_sac.agents.guidance import Guidance
from subgoal_sac.config import Config, Job
from subgoal_sac.core.states import from_state, to_state
from subgoal_sac.training.task_demos import TaskDemos
from subgoal_sac.training.trainer import Trainer
from subgoal_sac.video_planner.label_trials import EPISODES, LabelTrials


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    pushing.write_videos(folder := tmp_path_factory.mktemp("bar"), bar=True)
    return folder


@pytest.mark.slow
def test_it_says_so_and_pushes_the_puck_its_own_way(videos, tmp_path, caplog):
    config = small(tmp_path) | {
        "encoder.name": ENCODER,
        "encoder.precision": "auto",
        "num_seed_steps": 2000,
        "num_train_steps": 4000,
        "quick_evaluation": True,
    }
    run = api.train(pushing.TASK, demos=videos, config=config, device="cpu")
    assert "The demos show another robot" in caplog.text
    assert run.success_rate >= 0.8 and rows(run.folder)[-1]["plan_source"] == "video"
    # The bar begins in the top corner, and the finger has no reason to go there.
    env = gymnasium.wrappers.TimeLimit(pushing.Push(), 120)
    assert play(api.load_policy(run.folder), env, 100)[1][:, 1].min() > 0.2


@pytest.mark.slow
def test_a_run_without_a_follower_cannot_use_them_and_is_told_the_key(videos, tmp_path):
    config = small(tmp_path) | BLIND | {"base_policy": "none", "num_train_steps": 1000}
    with pytest.raises(api.UserError, match=r"another robot.*base_policy=follow.*demos.robot=same"):
        api.train(pushing.TASK, demos=videos, config=config, device="cpu")


def test_the_key_is_refused_where_nothing_would_use_it():
    config = Config(base_policy="none", demos={"path": "videos", "robot": "other"})
    with pytest.raises(ValueError, match=r"demos.robot=other needs base_policy=follow"):
        Job(env_name="Lift", experiment_name="lift", config=config)


def tried(trials, score):
    for _ in range(EPISODES):
        assert not trials.advance()
        trials.add(score)
    return trials.advance()


def test_the_first_guess_that_works_is_kept():
    trials = LabelTrials(np.arange(3))
    assert tried(trials, 0.3) and trials.labels == 1
    assert not tried(trials, 0.9) and not tried(trials, 0.0) and trials.labels == 1


@pytest.mark.parametrize(
    ("chosen", "collecting", "leads"), [(None, False, True), (0, True, True), (0, False, False)]
)
def test_the_teacher_tries_each_guess_and_is_judged_only_on_the_one_that_is_kept(
    chosen, collecting, leads
):
    job = Job(env_name="Lift", experiment_name="lift", config=Config(guide={"episodes": 1}))
    trainer = Trainer(mock.MagicMock(job=job, config=job.config))
    trainer.run.planner.tasks = [
        TaskDemos(np.zeros(0), None, trials=LabelTrials([], chosen=chosen))
    ]
    trainer.run.learner.guidance, trainer.run.progress.episodes = [Guidance()], 0
    trainer.run.collecting.return_value = collecting
    episode = trainer._next_episode()
    assert (episode.by_teacher, episode.collecting) == (True, collecting)
    trainer._note_score(episode)
    assert trainer._next_episode().by_teacher == leads


def test_if_none_works_the_best_is_kept_also_after_a_resume():
    trials = LabelTrials(np.arange(3))
    assert tried(trials, 0.2) and tried(trials, 0.5)
    trials = from_state(TaskDemos, to_state(TaskDemos(np.zeros(0), None, trials=trials))).trials
    assert trials.labels == 2
    assert tried(trials, 0.3) and trials.labels == 1
