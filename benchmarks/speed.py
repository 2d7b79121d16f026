"""Steady-state simulator steps a second, of the product and of the stacks it replaces.

Each contender lives in its own process, and they take turns, so that a machine's drift touches
all alike. Run it on an idle machine: python benchmarks/speed.py [--json]
"""

import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import yaml
from absl import app, flags

from subgoal_sac.config import Config, Job
from subgoal_sac.config.loading import load_config
from subgoal_sac.core import timing
from subgoal_sac.core.cores import usable_cores
from subgoal_sac.envs.backend import environment, working_backend

TASK = "door-open"
PINNED = {
    "render.image_size": 112,
    "action_repeat": 4,
    "sac.batch_size": 128,
    "sac.updates_per_step": 1,
}
# Set-up is not timed, so the reference's is cut short.
REFERENCE = {
    "encoder.name": "timm/resnet50.a1_in1k",
    "demos.episodes": 2,
    "num_seed_steps": 200,
    "embedding.fit_updates": 50,
}
CONTENDERS = ("product", "plain", "plain_with_our_renderer", "reference")
STAGES = ("physics", "render", "encode", "act", "reward", "update", "waiting")

ROUNDS = flags.DEFINE_integer("rounds", 5, "Turns that each contender takes.", 1)
SECONDS = flags.DEFINE_float("seconds", 10, "The length of a turn.", 0.1)
DEVICE = flags.DEFINE_string("device", "cpu", "The device of the product and the reference.")
STEPS_OF = flags.DEFINE_list("steps_of", [], "Time a rendered step of these tasks instead.")
JSON = flags.DEFINE_bool("json", False, "Print one JSON object.")


def our_trainer(config: Config, device: str, stack: ExitStack) -> Any:
    from subgoal_sac.envs.pool import EnvPool
    from subgoal_sac.runs.devices import prepare
    from subgoal_sac.training.run_state import RunState
    from subgoal_sac.training.trainer import Trainer

    folder = stack.enter_context(tempfile.TemporaryDirectory())
    config = config.model_copy(update={"save_dir": folder})
    job, hardware = (
        Job(env_name=TASK, experiment_name="speed", config=config),
        prepare(device, config),
    )
    pool = stack.enter_context(EnvPool(config.env_settings(TASK), job.num_envs, hardware.cores))
    trainer = Trainer(RunState(job, pool, hardware, None))
    trainer.run.learner.accelerate()
    return trainer


def contend(name: str, device: str, pipe: Connection) -> None:
    """Takes a turn for each number of seconds received, and gives its details on None."""
    os.dup2(2, 1)
    config = load_config(None, PINNED).for_task(TASK)
    with ExitStack() as stack:
        step: Callable[[], int]
        trainer = None
        if name.startswith("plain"):
            os.environ["MUJOCO_GL"] = working_backend()
            from plain_stack import plain_stepper

            from subgoal_sac.agents.networks import Sizes

            width = Sizes.of(config, config.encoder.projection_dim, 4, 4).inputs
            step = plain_stepper(TASK, config, width, our_renderer=name != "plain")
        else:
            if name == "reference":
                config = load_config(
                    str(Path(__file__).parents[1] / "configs/reference.py"), REFERENCE
                )
            trainer = our_trainer(config, device, stack)
            step = trainer.step
        step()
        at_start = stage_seconds(trainer) if trainer else Counter()
        pipe.send("ready")
        while seconds := pipe.recv():
            began, steps = time.perf_counter(), 0
            while time.perf_counter() - began < seconds:
                steps += step()
            if trainer:
                trainer.run.learner.wait()
            pipe.send(steps / (time.perf_counter() - began))
        pipe.send(details(trainer, at_start) if trainer else {})


def stage_seconds(trainer: Any) -> Counter[str]:
    totals = Counter(timing.seconds)
    for worker in trainer.run.pool.stream(
        "timings", dict.fromkeys(range(len(trainer.run.pool.workers)), ())
    ):
        totals.update(worker)
    return totals


def details(trainer: Any, at_start: Counter[str]) -> dict[str, Any]:
    """Stages overlap, so their times add up to more than a step's."""
    agent_steps = trainer.run.learner.sac.updates / trainer.run.config.sac.updates_per_step
    spent = stage_seconds(trainer) - at_start
    processes = [os.getpid(), *(worker.process.pid for worker in trainer.run.pool.workers)]
    encoder = trainer.run.models.encoder.frozen
    return {
        "ms_per_agent_step": {
            stage: round(1e3 * spent[stage] / agent_steps, 2) for stage in STAGES
        },
        "peak_memory_gb": round(sum(map(peak_bytes, processes)) / 1e9, 2),
        "encoder": f"{encoder.backbone.name} in {encoder.precision}",
    }


def peak_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def compare_trainers() -> dict[str, Any]:
    context, pipes = multiprocessing.get_context("spawn"), {}
    for name in CONTENDERS:
        pipes[name], theirs = context.Pipe()
        with theirs:
            context.Process(target=contend, args=(name, DEVICE.value, theirs)).start()
    for pipe in pipes.values():
        pipe.recv()
    rates: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    for _round in range(ROUNDS.value):
        for name, pipe in pipes.items():
            pipe.send(SECONDS.value)
            rates[name].append(round(pipe.recv(), 1))
    means = {name: round(statistics.fmean(values), 1) for name, values in rates.items()}
    result: dict[str, Any] = {
        "speedup_vs_plain": round(means["product"] / means["plain"], 2),
        "cores": usable_cores(0),
    }
    for name, pipe in pipes.items():
        pipe.send(None)
        result[name] = {"sim_steps_per_s": means[name], "rounds": rates[name], **pipe.recv()}
    return result


def main(_: list[str]) -> None:
    if STEPS_OF.value:
        os.environ |= environment(working_backend())
        from rendered_step import compare_steps

        with redirect_stdout(sys.stderr):
            result = {task: compare_steps(task, ROUNDS.value) for task in STEPS_OF.value}
    else:
        result = compare_trainers()
    print(json.dumps(result) if JSON.value else yaml.safe_dump(result, sort_keys=False))


if __name__ == "__main__":
    app.run(main)
