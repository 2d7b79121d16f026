"""`subgoal-sac doctor`."""

import multiprocessing
import shlex
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from importlib import metadata
from typing import Any

from absl import flags
from packaging.requirements import Requirement

from subgoal_sac.cli import parsing
from subgoal_sac.config import Config
from subgoal_sac.config.loading import load_config
from subgoal_sac.core import console, tasks
from subgoal_sac.core.errors import UserError, first_line

REINSTALL = "Install subgoal-sac again, in a new virtual environment."


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_config(given)
    parsing.define_device(given)
    flags.DEFINE_string(
        "env_name", "door-open", "The task to try. A gym/ env is checked in full.", given
    )
    parsed = parsing.parse("doctor [flags]", given, arguments)
    config, task = load_config(given.config, parsed.overrides), tasks.canonical_name(given.env_name)
    # torch takes seconds to load, and a broken one may crash: it gets a process of its own.
    spawn, quiet_stop = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_DFL)
    with ProcessPoolExecutor(1, spawn, signal.signal, quiet_stop) as aside:
        weights = aside.submit(_with_messages, check_weights, config)
        device = aside.submit(_with_messages, check_device, given.device)
        passed, found = [_passes("versions", check_versions)], {}
        if tasks.family(task) == tasks.GYM:
            from subgoal_sac.evaluation.env_check import EnvCheck

            with closing(EnvCheck(config, task)) as env:
                # Each needs those before it, so the first failure ends them.
                passed.append(all(_passes(*check) for check in env.checks().items()))
                found = env.settings_found
        else:
            passed.append(_passes("rendering", lambda: check_rendering(config, task)))
        passed += [_passes("weights", weights.result), _passes("device", device.result)]
    if not all(passed):
        raise UserError(f"{passed.count(False)} of the checks failed.")
    if tasks.family(task) == tasks.GYM:
        kept = [
            f"--{name}={given[name].value}" for name in ("config", "device") if given[name].present
        ]
        keys = parsed.overrides | found | ({} if config.demos.path else {"demos.path": "videos"})
        kept += [f"{parsing.OVERRIDE}{key}={value}" for key, value in keys.items()]
        command = shlex.join(["subgoal-sac", "train", f"--env_name={task}", *kept])
        print(f"Next{'' if config.demos.path else ', with your demos in videos/'}:\n{command}")


def _with_messages(check: Callable[[Any], str], argument: Any) -> str:
    with console.messages():
        return check(argument)


def _passes(name: str, check: Callable[[], str]) -> bool:
    """Prints the outcome. A check that has only a doubt raises `UserWarning`."""
    try:
        status, text = "ok", check()
    except UserWarning as doubt:
        status, text = "WARNING", str(doubt)
    except Exception as error:  # a broken installation may raise anything
        known = isinstance(error, UserError)
        status, text = "FAILED", str(error) if known else f"{first_line(error)}. {REINSTALL}"
    print(f"{status:8}{name}: {text}", flush=True)
    return status != "FAILED"


def check_versions() -> str:
    requirements = map(Requirement, metadata.requires("subgoal-sac") or [])
    needed = [requirement for requirement in requirements if requirement.marker is None]
    wrong = {}
    for requirement in needed:
        found = next(iter(metadata.distributions(name=requirement.name)), None)
        if found is None or not requirement.specifier.contains(found.version, prereleases=True):
            wrong[f"'{requirement}'"] = (
                f"{requirement.name} is {found.version if found else 'absent'}"
            )
    if wrong:
        raise UserError(f"{', '.join(wrong.values())}. Run: pip install {' '.join(wrong)}")
    return f"all {len(needed)} requirements are met"


def check_rendering(config: Config, task: str) -> str:
    from subgoal_sac.envs.backend import INSTALL_HINT, working_backend
    from subgoal_sac.envs.pool import EnvPool

    with EnvPool(config.env_settings(task), 1, 1) as pool:
        (step,) = pool.stream("reset", {0: (0,)})
    if step.frame.std() < 1:
        raise UserError(f"The picture is blank. Set another MUJOCO_GL, or run: {INSTALL_HINT}")
    return f"{task} renders through {working_backend()}"


def check_weights(config: Config) -> str:
    from subgoal_sac.perception.encoders.backbones import load_backbone

    backbone = load_backbone(config.encoder.name, config.encoder.features, config.frame_shape)
    return f"{backbone.name} loads"


def check_device(name: str) -> str:
    import torch

    from subgoal_sac.core.cores import usable_cores
    from subgoal_sac.runs.devices import find_device

    device = find_device(name)
    torch.ones(2, 2, device=device).matmul(torch.ones(2, device=device)).cpu()
    label = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    return f"{label}, with {usable_cores(0)} cores"
