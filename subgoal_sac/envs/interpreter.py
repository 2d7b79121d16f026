"""Checks that the interpreter that runs a simulator, ours or `env.python`, has what it needs."""

import functools
import json
import subprocess
import sys
from pathlib import Path

from subgoal_sac.core import extras, tasks
from subgoal_sac.core.errors import UserError, first_line

OLDEST = [3, 10]
WORKER_MODULES = ("numpy", "cv2")
PIP_NAMES = {"cv2": "opencv-python-headless", "libero": "hf-libero"}

_SURVEY = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, json
specs = filter(None, map(importlib.util.find_spec, sys.argv[1:]))
folders = {spec.name: next(iter(spec.submodule_search_locations or []), "") for spec in specs}
print(json.dumps([sys.version_info[:2], folders]))
"""


def check(python: str, task: str) -> Path | None:
    """Returns the folder of the task's package, if that is an optional one."""
    package = tasks.family(task).package
    if not (python or package):
        return None
    needed = [*WORKER_MODULES, *filter(None, [package])]
    version, folders = _survey(python or sys.executable, *needed)
    if version < OLDEST:
        found, oldest = (".".join(map(str, v)) for v in (version, OLDEST))
        raise UserError(f"env.python is Python {found}, but simulators need {oldest} or later.")
    if missing := " ".join(PIP_NAMES.get(name, name) for name in needed if name not in folders):
        raise UserError(
            f"{task} needs more in env.python's venv. Run: {python} -m pip install {missing}"
            if python
            else f"{task} needs {extras.hint(package)}, or a venv that has it, in env.python."
        )
    return Path(folders[package]) if package else None


@functools.cache
def _survey(python: str, *modules: str) -> tuple[list[int], dict[str, str]]:
    try:
        answer = subprocess.run(
            [python, "-c", _SURVEY, *modules],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        version, folders = json.loads(answer.stdout.strip().rpartition(b"\n")[2])
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        cause = first_line(error) if isinstance(error, OSError) else "it is not Python 3"
        raise UserError(
            f"Cannot run env.python={python} ({cause}). Give an interpreter, such as "
            ".venv-libero/bin/python."
        ) from None
    return version, folders
