"""Clones a weak diffusion policy, trains SAC from it, and compares the export with that teacher.

python benchmarks/own_policy.py [--tasks=pick-place,Lift] [--seed=0] [--steps=N]

On pick-place the teacher is served, and its server is killed and started again as it teaches.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
from closed_loop import ENCODER, measure_tasks, row_of
from exported import load
from threadpoolctl import threadpool_limits

from subgoal_sac import api
from subgoal_sac.config import Config, Job
from subgoal_sac.core.arrays import Array
from subgoal_sac.runs.run_files import TEACHERS_EPISODES

CLONED_FROM = {"pick-place": 8, "Lift": 3}  # demos, so few that the teacher has 20% to 60%
SERVED = "pick-place"
PORT = 40893  # A run resumes only with the address that it began with.
COMMAND = [sys.executable, "-m", "subgoal_sac"]


def cloned(task: str, seed: int) -> Path:
    path = Path(f"datasets/teacher_{task}_{seed}.pt")
    config = ENCODER | {"demos.episodes": CLONED_FROM[task], "cores": 1}
    if not path.exists():
        options = f"--env_name={task}", f"--out={path}", f"--seed={seed}", "--updates=4000"
        keys = (f"--config.{key}={value}" for key, value in config.items())
        subprocess.run([*COMMAND, "clone", *options, *keys], check=True)
    return path


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def served(policy: Path, run: Path) -> Iterator[str]:
    socket.create_server(("127.0.0.1", PORT)).close()  # It raises if the port is taken.
    start = partial(subprocess.Popen, [*COMMAND, "serve", f"--policy={policy}", f"--port={PORT}"])
    servers = [start()]
    while servers[0].poll() is None and not is_open(PORT):
        time.sleep(1)

    ended = threading.Event()

    def restart() -> None:
        while not any((run / TEACHERS_EPISODES).rglob("*.pt")):
            if ended.wait(0.1):
                return
        servers[0].kill()
        servers[0].wait()
        servers.append(start())

    thread = threading.Thread(target=restart)
    thread.start()
    try:
        yield f"ws://127.0.0.1:{PORT}"
    finally:
        ended.set()
        thread.join()
        servers[-1].kill()


def outcome(policy: Any, task: str, **options: Any) -> dict[str, float]:
    episodes = api.evaluate(policy, task, episodes=50, stop_at_success=True, **options)["rollouts"]
    steps = [episode["finish_step"] for episode in episodes if episode["success"]]
    return {"success_rate": len(steps) / len(episodes), "steps_to_success": median(steps)}


def exported_outcome(run: Path, task: str) -> dict[str, float]:
    """It is timed on one core."""
    folder = Path(f"{run}_export")
    subprocess.run([*COMMAND, "export", f"--run={run}", f"--out={folder}"], check=True)
    cores, spent, playing = os.sched_getaffinity(0), [], [""]
    os.sched_setaffinity(0, {min(cores)})
    policy = load(folder)

    def act(seen: dict[str, Any]) -> Array:
        if playing != seen["episode_id"]:
            playing[:] = seen["episode_id"]
            policy.reset()
        (images,), began = seen["images"].values(), time.perf_counter()
        action = policy.act(images[0, -1], seen["state"][0, -1])
        spent.append(1e3 * (time.perf_counter() - began))
        return action[None, None]

    camera = {f"render.{key}": vars(Config().render)[key] for key in ("image_size", "quality")}
    with threadpool_limits(1):  # as BLAS would have on a machine of one core
        result = outcome(act, task, config=camera, num_envs=1)
    os.sched_setaffinity(0, cores)
    slow = np.quantile(spent, [0.99, 1]).round(1)
    return result | {"ms": round(fmean(spent), 1), "ms_p99": slow[0], "ms_most": slow[1]}


def measure(task: str, seed: int, steps: int) -> dict[str, Any]:
    teacher, experiment = cloned(task, seed), f"own_policy/{task}"
    run = Job(env_name=task, experiment_name=experiment, seed=seed, config=Config()).folder
    with served(teacher, run) if task == SERVED else nullcontext(str(teacher)) as name:
        config = ENCODER | {"base_policy": name, "num_train_steps": steps, "cores": 1}
        config |= {"eval_frequency": steps}
        api.train(task, config=config, seed=seed, experiment_name=experiment)
    print(
        json.dumps({"teacher": outcome(str(teacher), task), "export": exported_outcome(run, task)})
    )
    return row_of(run)


if __name__ == "__main__":
    measure_tasks("own_policy", list(CLONED_FROM), 100_000, measure)
