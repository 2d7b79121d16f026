"""Manipulation from a few demo videos: SAC on frozen features, guided by visual subgoals."""

import os
import sys

if sys.platform == "win32":  # Workers and saving on a stop need POSIX pipes and signals.
    sys.exit("subgoal-sac does not run on Windows. Use Linux, for example through WSL 2.")

# ONNX Runtime reads this as it loads. Its own function for the same comes after the first report.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
