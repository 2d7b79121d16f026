"""Finds an OpenGL backend that works. Each is tried in a subprocess, since a bad one may crash."""

import functools
import os
import subprocess
import sys

from subgoal_sac.core.errors import UserError
from subgoal_sac.envs import gpu

INSTALL_HINT = "sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0 libgl1"

_PROBE = """
import mujoco
scene = '<mujoco><worldbody><light pos="0 0 3"/><geom size="1"/></worldbody></mujoco>'
model = mujoco.MjModel.from_xml_string(scene)
data = mujoco.MjData(model)
mujoco.mj_forward(model, data)
with mujoco.Renderer(model, 32, 32) as renderer:
    renderer.update_scene(data)
    assert renderer.render().any(), "the picture is black"
"""


def environment(backend: str) -> dict[str, str]:
    """Variables for a process that simulates and renders on one core, and on the run's GPU."""
    threads = {"LP_NUM_THREADS": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    # Some tasks choose their object from a set of names, whose order follows the hash seed.
    ours = {"MUJOCO_GL": backend, "PYTHONHASHSEED": "0"}
    return os.environ | threads | ours | gpu.variables(egl=backend == "egl")


@functools.cache
def working_backend() -> str:
    """The backend in MUJOCO_GL if that is set, or else the first that draws a picture."""
    chosen = os.environ.get("MUJOCO_GL")
    usual = ["cgl", "glfw"] if sys.platform == "darwin" else ["egl", "osmesa", "glfw"]
    failures = []
    for backend in [chosen] if chosen else usual:
        failure = _try(backend)
        if failure is None:
            return backend
        failures.append(f"{backend}: {failure}")
    fix = "Unset MUJOCO_GL, or install" if chosen else "Install"
    raise UserError(f"Cannot render ({'; '.join(failures)}). {fix} Mesa's EGL: {INSTALL_HINT}")


def _try(backend: str) -> str | None:
    try:
        probe = subprocess.run(
            [sys.executable, "-P", "-c", _PROBE],
            env=environment(backend),
            capture_output=True,
            text=True,
            timeout=120,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        return "no answer"
    if probe.returncode == 0:
        return None
    return probe.stderr.strip().rpartition("\n")[2] or f"exit code {probe.returncode}"
