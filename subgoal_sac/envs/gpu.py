"""Keeps simulators on the GPU that their run uses."""

import functools
import os
import subprocess
import sys
from pathlib import Path

VISIBLE, EGL_DEVICE = "CUDA_VISIBLE_DEVICES", "MUJOCO_EGL_DEVICE_ID"

_index: int | None = None


def use(index: int) -> None:
    """Workers that start later take `cuda:index`, and not the first visible GPU."""
    global _index
    _index = index


def variables(egl: bool) -> dict[str, str]:
    """What to change in a worker's environment."""
    visible, changes = os.environ.get(VISIBLE), {}
    if _index is not None:
        visible = changes[VISIBLE] = visible.split(",")[_index] if visible else str(_index)
    if egl and (device := os.environ.get(EGL_DEVICE) or _egl_device(visible)):
        changes[EGL_DEVICE] = device
        if visible and device not in visible:
            # robosuite refuses to load unless EGL's number is in this list. CUDA stops at the -1.
            changes[VISIBLE] = f"{visible},-1,{device}"
    return changes


@functools.cache
def _egl_device(visible: str | None) -> str:
    """In a subprocess, since a driver reads the variable once, and a bad one may crash."""
    return subprocess.run(
        [sys.executable, "-I", "-S", Path(__file__).with_name("egl_device.py")],
        env=os.environ | ({} if visible is None else {VISIBLE: visible}),
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout.strip()
