import numpy as np
import pytest

from subgoal_sac.rewards.scoring import Scorer, ScoringOptions, Transition

FRAME = np.zeros((2, 2, 3), np.uint8)


@pytest.mark.parametrize(("estimate", "solved"), [([1.0], True), ([0.6], False), (None, False)])
def test_success_is_predicted_without_ending_the_episode(estimate, solved):
    scorer = Scorer(lambda histories, texts: ([0.5], estimate), [""], ScoringOptions())
    scorer.begin(0, FRAME)
    (verdict,) = scorer.score({0: Transition(FRAME, 0, {}, False)}).values()
    assert (verdict.info["predicted_success"], verdict.stop) == (solved, False)
