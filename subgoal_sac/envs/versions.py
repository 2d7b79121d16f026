"""Refuses a MuJoCo on which a simulator is known to crash."""

import re
import sys

from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError

OLDEST = 2, 3, 7  # that our adapters have run on; MimicGen's manual recommends 2.3.2
BREAKS_ROBOSUITE = 3, 10  # it changed the arguments of `mj_fullM`


def check_mujoco(task: str) -> None:
    import mujoco

    found = tuple(map(int, re.findall(r"\d+", mujoco.__version__)[:3]))
    on_robosuite = tasks.family(task) in (tasks.ROBOSUITE, tasks.LIBERO)
    if found < OLDEST or (on_robosuite and found >= BREAKS_ROBOSUITE):
        wanted = "3.3.0" if sys.version_info < (3, 14) else "3.9.0"
        raise UserError(
            f"{task} cannot run on MuJoCo {mujoco.__version__}. "
            f"Run: {sys.executable} -m pip install mujoco=={wanted}"
        )
