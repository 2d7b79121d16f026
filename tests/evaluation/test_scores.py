from types import SimpleNamespace
from unittest import mock

from subgoal_sac.config import Config
from subgoal_sac.evaluation import results, scores

OUTCOMES = [(True, 1.0), (False, 0.5), (False, 0.0), (False, 0.1)]


def test_failures_count_toward_the_subgoals_that_evaluate_reports():
    same = {"task": "reach", "final_success": None, "clipped_actions": None, "plan_source": "demo"}
    rows = [
        same | {"trial": trial, "success": solved, "subgoals_reached": share}
        for trial, (solved, share) in enumerate(OUTCOMES)
    ]
    assert results.summary(rows)["subgoals_reached"] == 0.4


def test_failures_count_toward_the_subgoals_that_training_reports(monkeypatch):
    episodes = [
        mock.Mock(task=0, solved=solved, ends_solved=solved, share_passed=share, plan_use=dict)
        for solved, share in OUTCOMES
    ]
    monkeypatch.setattr(scores, "play", lambda *_: iter(episodes))
    score = scores.evaluate(SimpleNamespace(config=Config()), None, episodes)
    assert (score.success_rate, score.subgoals_reached) == (0.25, 0.4)
