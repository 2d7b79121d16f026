from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from subgoal_sac.config import Config
from subgoal_sac.training.planner_trainer import PlannerTrainer
from subgoal_sac.training.task_demos import TaskDemos


@pytest.mark.parametrize(("flag", "learned"), [(True, [1, 3]), (False, [2, 4])])
def test_after_data_collection_the_labeller_learns_from_the_first_successes(flag, learned):
    task = TaskDemos(np.zeros(0), None, labelling=False, wanted_successes=2)
    trainer, models = PlannerTrainer([task], 10), mock.MagicMock()
    models.config, models.robot.pose_map = Config(use_success_flag=flag), np.asarray
    trainer.remember = mock.Mock()
    for index in range(1, 7):
        outcome = {"is_success": lambda by_flag, odd=index % 2: odd == by_flag}
        seen = {"frames": [0], "proprio": [index], "keep_frames": True}
        trainer.add(SimpleNamespace(task=0, plans=[None], **seen, **outcome), models)
    assert [poses.item() for poses in task.own.poses] == learned
    assert task.stale and not task.wants_frames
