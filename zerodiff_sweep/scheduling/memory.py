"""How much memory this process uses."""

import ctypes
import gc
import resource
import sys
from functools import cache
from pathlib import Path

import torch

LEAK_MB = 512  # well above the libraries that a worker imports as it goes


def peak_mb(maxrss: int = 0) -> float:
    """Of this process, unless another's figure is given."""
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return (maxrss or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) / unit


def has_leaked() -> bool:
    """Whether the process holds much more than at the first call. Call it between runs."""
    limit = _first_held_mb() + LEAK_MB
    if _held_mb() > limit:
        gc.collect()  # too slow to do before every run
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # glibc keeps what large arrays have freed
    return _held_mb() > limit


@cache
def _first_held_mb() -> float:
    return _held_mb()


def _held_mb() -> float:
    """With its tensors on a GPU, and without the data sets that workers share. Only Linux tells more than the peak."""
    if sys.platform != "linux":
        return peak_mb()
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return ((resident - shared) * resource.getpagesize() + torch.cuda.memory_allocated()) / 2**20
