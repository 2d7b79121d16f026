"""The process that hosts simulators. It ends when its trainer's end of the pipe closes."""

import signal
import sys
import traceback
from contextlib import suppress
from itertools import product
from multiprocessing.connection import Connection

from subgoal_sac.core import stopping
from subgoal_sac.core.errors import UserError
from subgoal_sac.envs import messages
from subgoal_sac.envs.episodes import Env
from subgoal_sac.envs.simulator import Simulator, build


def serve(pipe: Connection) -> None:
    settings, indices = pipe.recv()
    simulators: list[Simulator] = []
    try:
        places = list(product(indices, range(len(settings))))
        simulators.extend(build(settings[task]) for _, task in places)
        envs = dict(zip(places, map(Env, simulators), strict=True))
        while True:
            method, calls = pipe.recv()
            for index, task, arguments in calls:
                messages.send(pipe, getattr(envs[index, task], method)(*arguments))
    except (EOFError, ConnectionError):
        raise
    except Exception as error:
        messages.send(pipe, _explained(error))
    finally:
        for simulator in simulators:
            simulator.close()


def _explained(error: Exception) -> Exception:
    if isinstance(error, ModuleNotFoundError):
        return UserError(f"The simulator cannot run in {sys.executable}: {error}. Install it.")
    return error if isinstance(error, UserError) else RuntimeError(traceback.format_exc())


if __name__ == "__main__":
    for number in stopping.SIGNALS:  # schedulers signal every process; the trainer decides
        signal.signal(number, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
