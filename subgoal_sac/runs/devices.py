"""Chooses a run's device and cores, and sets the process up for them."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import torch

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.envs import gpu
from subgoal_sac.utils.cores import usable_cores
from subgoal_sac.utils.hardware import SMALL_UPDATE, Hardware


def find_device(name: str) -> torch.device:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    offered = ["cpu", *(["cuda"] if count else []), *(f"cuda:{i}" for i in range(count))]
    if name == "auto":
        return torch.device("cuda" if count else "cpu")
    if name not in offered:
        raise UserError(f"No device '{name}' here. Use --device=auto or {', '.join(offered)}.")
    return torch.device(name)


def find_hardware(device_name: str, config: Config) -> Hardware:
    """Simulators that start later render on the same GPU."""
    device = find_device(device_name)
    if device.index is not None:
        gpu.use(device.index)
    return Hardware(device, usable_cores(config.cores))


def prepare(device_name: str, config: Config) -> Hardware:
    """Finds the hardware, and sets up the whole process for it."""
    hardware = find_hardware(device_name, config)
    hardware.enter_thread()
    torch.backends.cudnn.deterministic = config.cudnn_deterministic
    torch.backends.cudnn.benchmark = config.cudnn_benchmark and not config.cudnn_deterministic
    small = config.sac.batch_size * config.sac.hidden_dim**2 <= SMALL_UPDATE
    torch.set_num_threads(1 if small else hardware.cores)
    cv2.setNumThreads(1)
    return hardware


@contextmanager
def restored() -> Iterator[None]:
    """Undoes what `prepare` does to the process."""
    cudnn = torch.backends.cudnn
    before = torch.get_num_threads(), cv2.getNumThreads(), cudnn.deterministic, cudnn.benchmark
    try:
        yield
    finally:
        torch.set_num_threads(before[0])
        cv2.setNumThreads(before[1])
        cudnn.deterministic, cudnn.benchmark = before[2:]
