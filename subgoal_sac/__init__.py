"""Manipulation from a few demo videos: SAC on frozen features, guided by visual subgoals."""

import os

# ONNX Runtime reads this as it loads. Its own function for the same comes after the first report.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
