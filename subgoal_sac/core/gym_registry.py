"""The time limit that a Gymnasium env was registered with."""

import functools
import json
import re
import subprocess
import sys

from subgoal_sac.core.errors import UserError

# In a process of its own, since the env's module may need another interpreter, or be slow.
_ASK = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib, gymnasium
module, _, name = sys.argv[1].rpartition(":")
if module:
    importlib.import_module(module)
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id
namespace, name, version = parse_env_id(name)
if version is None:  # `make` takes the latest, and `spec` does not
    version = find_highest_version(namespace, name)
print("limit:", gymnasium.spec(get_env_id(namespace, name, version)).max_episode_steps or 0)
"""


@functools.cache
def gym_limit(task: str, kwargs: str, python: str) -> int:
    """0 if it has none, or cannot be found: making the env will then say why."""
    if given := json.loads(kwargs).get("max_episode_steps"):
        return max(given, 0)
    command = [python or sys.executable, "-c", _ASK, task.removeprefix("gym/")]
    try:
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    except OSError:
        return 0
    except subprocess.TimeoutExpired:
        raise UserError(
            f"Importing {task} to ask its time limit hung. Set episode_length."
        ) from None
    found = re.findall(rb"limit: (\d+)", answer.stdout)  # its module may print too
    return int(found[-1]) if found else 0
