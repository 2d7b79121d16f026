"""ONNX Runtime's telemetry would leave a device ID and its events in the user's home."""

import subprocess
import sys

import pytest
from common import ROOT

pytestmark = pytest.mark.slow

ACTOR = ROOT / "tests/formats/v5/export/actor.onnx"


@pytest.mark.parametrize(
    "entry",
    ["import subgoal_sac", "import runpy; runpy.run_path('subgoal_sac/deploy/export/policy.py')"],
)
def test_an_empty_home_stays_empty(tmp_path, entry):
    script = f"{entry}; import onnxruntime; onnxruntime.InferenceSession({str(ACTOR)!r})"
    # No variable is inherited, since those that mark a CI job also turn the telemetry off.
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, env={"HOME": tmp_path}, check=True)
    assert list(tmp_path.rglob("*")) == []
