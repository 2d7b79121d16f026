"""Runs the policy that was exported to this folder. It needs only NumPy and ONNX Runtime.

policy = load_policy()
policy.reset()  # a new episode
action = policy.act(image, proprio)  # at every control step
"""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads this as it loads.

HERE = Path(__file__).parent
# The trainer's own acting code. Its name is its fingerprint, so that exports never clash.
PACKAGE = "subgoal_sac"


def load_policy(folder: str | Path = HERE, seed: int = 0) -> Any:
    if PACKAGE not in sys.modules:
        spec = importlib.util.spec_from_file_location(PACKAGE, HERE / PACKAGE / "__init__.py")
        assert spec
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{PACKAGE}.deploy.export.runtime").ExportedPolicy(
        Path(folder), seed
    )
