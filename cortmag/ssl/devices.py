"""Choosing a device, and moving data to it without waiting."""

import os

import torch
from torch import Tensor

from cortmag.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """The named device, or for "auto" the best there is. Under torchrun, this process's GPU."""
    gpus, has_mps = torch.cuda.device_count(), torch.backends.mps.is_available()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    wanted = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name
    available = ["cpu", *["mps"] * has_mps, *(f"cuda:{gpu}" for gpu in range(gpus))]
    if wanted not in available:
        raise InputError(
            f'device "{name}" is not available here. Set device to auto, or to one of: '
            f"{', '.join(available)}."
        )
    return torch.device(wanted)


def choose_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """What the network computes in: 16 bits on CUDA, unless `precision` is "float32"."""
    if device.type != "cuda" or precision == "float32":
        return torch.float32
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


def send(values: Tensor, device: torch.device) -> Tensor:
    """Copy to a device. A copy to CUDA is queued, so the host runs ahead of the GPU."""
    if device.type == "cuda" and values.device.type == "cpu":
        return values.contiguous().pin_memory().to(device, non_blocking=True)
    return values.to(device)
