"""Detects the CPUs and the GPU that this process can use."""

import os
from functools import cache
from pathlib import Path

_NVIDIA_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg")  # the second is WSL's


def get_cpu_count() -> int:
    return len(os.sched_getaffinity(0))


@cache
def select_device() -> str:
    """PyTorch takes seconds to import, so it is imported only if an NVIDIA driver exists."""
    if not any(Path(file).exists() for file in _NVIDIA_DEVICE_FILES):
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
