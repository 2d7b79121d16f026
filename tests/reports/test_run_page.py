"""A run's page, from stored evidence."""

import shutil

import numpy as np
import pytest
from common import ROOT
from matplotlib.figure import Figure

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.reports.diagnosis import causes
from subgoal_sac.reports.run_page import draw_curves, write_page
from subgoal_sac.runs import media, validations
from subgoal_sac.runs.evidence import Evidence
from subgoal_sac.runs.validations import Validation

OLD, NEW = (ROOT / f"tests/formats/v{version}/evidence" for version in (1, 2))


def test_evidence_of_format_1_is_migrated_and_opens(tmp_path):
    evidence = Evidence.read(OLD)
    assert "novelty" not in evidence.signals and evidence.signals["predictive_uncertainty"] > 0
    assert evidence.rollout(0).subgoals.tolist() == [1, 2, 5, 7, 7, 7]
    assert write_page(OLD, tmp_path / "run.html") == []
    page = (tmp_path / "run.html").read_text()
    assert "<video" in page and "keypoint" not in page


def test_a_failure_shows_where_it_replanned_and_the_subgoal_at_which_it_stalls(tmp_path):
    """The evidence is of a toy run whose gripper cannot hold its block."""
    run = shutil.copytree(OLD, tmp_path / "run")
    shutil.copy(NEW / "evidence.npz", run)
    assert "a grasp misses or slips" in write_page(run, run / "run.html")[0]
    page = (run / "run.html").read_text()
    assert "Step 72: an object left the plan" in page and "no further than subgoal 6" in page
    assert "Keypoints at the starts" in page


def test_keypoints_are_drawn_where_they_are_and_hidden_ones_are_not():
    frame, nowhere = np.full((64, 128, 3), 9, np.uint8), [np.nan, np.nan]
    picture = media.with_keypoints(frame, np.array([[150, 25], nowhere]), np.array([[50.0, 75]]))
    for colour, place in (media.SEEN, [25, 150]), (media.PLANNED, [75, 50]):
        pixels = np.argwhere((picture == colour).all(2))
        np.testing.assert_allclose(100 * pixels.mean(0) / len(picture), place, atol=0.5)


def test_every_validation_is_on_the_curve():
    rows = [{"sim_steps": "900", "success_rate": "1", "validation_success_rate": "0.5"}]
    checks = [Validation(1000, 0.25, 4, True), Validation(2000, 0.75, 20, False)]
    draw_curves(axes := Figure().subplots(), rows, checks, None)
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines["Validation"] == [[900, 50], [1000, 25], [2000, 75]]
    assert lines["Validation, cut short"] == [[1000, 25]]


def test_a_damaged_list_of_validations_is_named(tmp_path):
    (tmp_path / validations.FILE).write_text("sim_steps;success_rate\n1;2\n")
    with pytest.raises(UserError, match=r"validation\.csv is damaged"):
        validations.read(tmp_path)


@pytest.mark.parametrize(
    ("signals", "first"),
    [
        ({"ending/finished": 1}, "the demos stop before the task is done"),
        ({"ending/finished": 1, "predictive_uncertainty": 0.8}, "has never reached"),
        ({"ending/strayed": 1, "predictive_uncertainty": 0.8}, "a grasp misses or slips"),
        ({"ending/out_of_time": 1, "at_full_speed": 0.9}, "The time limit is too short"),
        ({"ending/stalled": 1, "at_full_speed": 0.9}, "something blocks the arm"),
        ({"ending/finished": 1, "keypoints": 0, "path_error": 2.9}, "No keypoint has found"),
        ({"ending/finished": 1, "keypoints": 0, "path_error": 0.2}, "the demos stop before"),
        ({"ending/finished": 1, "path_error": 2.9}, "do not predict where the demos go"),
        ({"start_coverage": 0.1, "strange_objects": 0.6}, "cover too few starts"),
    ],
)
def test_the_likeliest_cause_comes_first(signals, first):
    evidence = Evidence.read(NEW)
    sound = {k: x for k, x in evidence.signals.items() if not k.startswith("ending/")}
    evidence.signals = sound | {"predictive_uncertainty": 0.1} | signals
    config = Config(demos={"path": "videos"}).for_task("door-open")
    assert first in causes(evidence, {"success_rate": "0", "plan_source": "video"}, config)[0]
