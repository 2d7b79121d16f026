"""Which floating-point type a device multiplies fastest."""

import torch


def fastest_precision(device: torch.device) -> torch.dtype:
    """The type for matrix products. A CPU without bfloat16 instructions emulates them, slowly."""
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if native else torch.float32
