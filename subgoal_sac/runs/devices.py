"""Chooses a run's device and cores, and sets the process up for them."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import scipy.linalg  # noqa: F401  (only a BLAS that is loaded can be limited)
import torch
from threadpoolctl import threadpool_limits

from subgoal_sac.config import Config
from subgoal_sac.core.cores import usable_cores
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import CPU, SMALL_UPDATE, Hardware
from subgoal_sac.envs import gpu

log = logging.getLogger(__name__)


def find_device(name: str) -> torch.device:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    offered = ["cpu", *(["cuda"] if count else []), *(f"cuda:{i}" for i in range(count))]
    if name == "auto":
        for index in range(count):
            if not (problem := _missing_kernels(index)):
                return torch.device(f"cuda:{index}" if index else "cuda")
            log.warning("Not using cuda:%d. %s", index, problem)
        return CPU
    if name not in offered:
        raise UserError(f"No device '{name}' here. Use --device=auto or {', '.join(offered)}.")
    device = torch.device(name)
    if device.type == "cuda" and (problem := _missing_kernels(device.index or 0)):
        raise UserError(f"Cannot use --device={name}. {problem}")
    return device


def _missing_kernels(index: int) -> str:
    """Why this build of torch cannot run on a GPU, if it cannot."""
    try:
        major, minor = torch.cuda.get_device_capability(index)
    except (RuntimeError, AssertionError):  # its first use will say what is wrong with the driver
        return ""
    names = " ".join(torch.cuda.get_arch_list())
    built = re.findall(r"(sm|compute)_(\d+)(\d)(a?)", names)  # none on AMD's GPUs
    for kind, first, second, exact in built:
        target = int(first), int(second)
        # A binary also serves later GPUs of its generation, and PTX is compiled for any later one.
        later = not exact and (kind == "compute" or target[0] == major)
        if target == (major, minor) or (later and target < (major, minor)):
            return ""
    if not built:
        return ""
    return (
        f"torch {torch.__version__} has kernels for {names}, and none for this GPU's "
        f"sm_{major}{minor}. Install a build for it (pytorch.org/get-started), or use --device=cpu."
    )


def _outgrows_a_cpu(config: Config) -> bool:
    """At the default sizes, a GPU's latency costs more than it saves."""
    usual, planner = Config(), config.planner
    return (
        not _has_small_updates(config)
        or config.render.image_size >= 2 * usual.render.image_size
        or planner.width * planner.layers > 2 * usual.planner.width * usual.planner.layers
        or bool(planner.source)
    )


def _has_small_updates(config: Config) -> bool:
    return config.sac.batch_size * config.sac.hidden_dim**2 <= SMALL_UPDATE


def find_hardware(device_name: str, config: Config) -> Hardware:
    """Simulators that start later render on the same GPU."""
    spared = device_name == "auto" and not _outgrows_a_cpu(config)
    device = CPU if spared else find_device(device_name)
    if device.index is not None:
        gpu.use(device.index)
    return Hardware(device, usable_cores(config.cores))


def prepare(device_name: str, config: Config) -> Hardware:
    """Finds the hardware, and sets up the whole process for it."""
    hardware = find_hardware(device_name, config)
    hardware.enter_thread()
    torch.backends.cudnn.deterministic = config.cudnn_deterministic
    torch.backends.cudnn.benchmark = config.cudnn_benchmark and not config.cudnn_deterministic
    torch.set_num_threads(1 if _has_small_updates(config) else hardware.cores)
    cv2.setNumThreads(1)
    # BLAS threads would spin against the simulators, and their number would change the results.
    threadpool_limits(1, "blas")
    return hardware


@contextmanager
def restored() -> Iterator[None]:
    """Undoes what `prepare` does to the process."""
    cudnn = torch.backends.cudnn
    before = torch.get_num_threads(), cv2.getNumThreads(), cudnn.deterministic, cudnn.benchmark
    try:
        with threadpool_limits(None):
            yield
    finally:
        torch.set_num_threads(before[0])
        cv2.setNumThreads(before[1])
        cudnn.deterministic, cudnn.benchmark = before[2:]
