"""The device and cores that a run uses."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import cv2
import psutil
import torch

from subgoal_sac.config import Config
from subgoal_sac.cores import usable_cores
from subgoal_sac.envs import gpu
from subgoal_sac.errors import UserError

SMALL_UPDATE = 128 * 256**2  # batch x width²; up to here, more threads only add overhead


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    cores: int

    @contextmanager
    def all_cores(self) -> Iterator[None]:
        """For phases in which the simulators rest."""
        before = torch.get_num_threads()
        torch.set_num_threads(self.cores)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def enter_thread(self) -> None:
        """Each thread has its own current GPU."""
        if self.device.index is not None:
            torch.cuda.set_device(self.device)

    def enter_background_thread(self) -> None:
        """It yields to the simulators and the encoder, and fills the gaps that they leave."""
        self.enter_thread()
        if sys.platform == "linux":  # elsewhere this would slow the whole process
            os.nice(5)

    def free_memory(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.mem_get_info(self.device)[0]
        return int(psutil.virtual_memory().available)


def used_memory() -> int:
    """Resident bytes of this process and its workers."""
    process, total = psutil.Process(), 0
    for member in [process, *process.children()]:
        with suppress(psutil.NoSuchProcess):  # the pool reports a dead worker
            total += member.memory_info().rss
    return total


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
    """Also sets up the whole process, so it is not for code that runs in a user's."""
    hardware = find_hardware(device_name, config)
    hardware.enter_thread()
    torch.backends.cudnn.deterministic = config.cudnn_deterministic
    torch.backends.cudnn.benchmark = config.cudnn_benchmark and not config.cudnn_deterministic
    small = config.sac.batch_size * config.sac.hidden_dim**2 <= SMALL_UPDATE
    torch.set_num_threads(1 if small else hardware.cores)
    cv2.setNumThreads(1)
    return hardware
