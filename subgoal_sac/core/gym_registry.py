"""The time limit that a Gymnasium env was registered with."""

import functools
import json
import subprocess
import sys

# In a process of its own, since the env's module may need another interpreter, or be slow.
_ASK = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib, gymnasium
module, _, name = sys.argv[1].rpartition(":")
if module:
    importlib.import_module(module)
print("\\n", gymnasium.spec(name).max_episode_steps or 0)
"""


@functools.cache
def gym_limit(task: str, kwargs: str, python: str) -> int:
    """0 if it has none, or cannot be found: making the env will then say why."""
    if given := json.loads(kwargs).get("max_episode_steps"):
        return given
    command = [python or sys.executable, "-c", _ASK, task.removeprefix("gym/")]
    try:
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
        return int(answer.stdout.split()[-1]) if answer.returncode == 0 else 0
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        return 0
