"""Clocks, yardsticks, and generated data to use them on."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from zerodiff_core.data.dataset import Dataset
from zerodiff_sweep.scheduling.worker import peak_mb

# Rows, width, seen classes, unseen classes, attributes.
SIZES = {
    "small": (2_000, 256, 32, 8, 24),
    "awa2": (37_322, 2048, 40, 10, 85),
    "sun": (14_340, 2048, 645, 72, 102),
    "awa2 x10": (373_220, 2048, 40, 10, 85),
    "sun x10": (143_400, 2048, 6450, 720, 102),
}
ZERODIFF = "-m", "zerodiff_sweep"
LONG_SECONDS = 3  # what takes longer is not repeated
# A child starts with its parent's peak of memory, so a small process stands between.
WATCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(json.dumps([status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
"""


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


class Figure(NamedTuple):
    feature: str
    through: str
    size: str
    cost: Cost
    yardstick: str
    seconds: float

    def row(self) -> list[str]:
        ours, its = (f"{x:.3g}" if x < 100 else f"{x:,.0f}" for x in (self.cost.seconds, self.seconds))
        ratio = f"{self.cost.seconds / self.seconds:.2f}"
        return [self.feature, self.through, self.size, ours, f"{self.cost.peak_mb:,.0f}", self.yardstick, its, ratio]


def once(work: Callable[[], object]) -> Cost:
    start = time.perf_counter()
    work()
    return Cost(time.perf_counter() - start, peak_mb())


def timed(work: Callable[[], object]) -> Cost:
    first = once(work)
    return first if first.seconds > LONG_SECONDS else min(first, once(work), once(work))


def command(*arguments: object, status: int = 0) -> Cost:
    """Of Python with these arguments."""
    words = [sys.executable, "-S", "-c", WATCHER, sys.executable, *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    found, seconds, peak = json.loads(result.stdout)
    if found != status:
        raise RuntimeError(f"{arguments} ended with {found}: {result.stderr}")
    return Cost(seconds, peak_mb(peak))


def against_products(feature: str, size: str, work: Callable[[], object], repeats: int = 1) -> Figure:
    """Its yardstick is the time that its matrix products would take at the rate of a large one."""
    with (counter := _Counter()):
        cost = once(work)
    cost = timed(work) if cost.seconds < 30 else cost  # counting slows small operations
    seconds = counter.operations / _matrix_rate()
    return Figure(feature, "Python", size, Cost(cost.seconds / repeats, cost.peak_mb), "products", seconds / repeats)


def generated(size: str) -> Dataset:
    """Features that are never negative, and follow from the attributes."""
    count, width, seen, unseen, attributes = SIZES[size]
    rng = np.random.default_rng(0)
    semantics, rows = rng.random((seen + unseen, attributes), np.float32), np.arange(count)
    labels = rows % len(semantics)
    means = (semantics - 0.5) @ rng.standard_normal((attributes, width), np.float32) / attributes**0.5
    features = rng.standard_normal((count, width), np.float32)
    for block in np.array_split(rows, count // 4096 + 1):
        features[block] = np.maximum(features[block] + means[labels[block]], 0)
    test, names = rows // len(semantics) % 5 == 0, tuple(f"class {c}" for c in range(len(semantics)))
    splits = rows[(labels < seen) & ~test], rows[(labels < seen) & test], rows[labels >= seen]
    return Dataset(size.split()[0], "att", features, labels, semantics, names, *splits)


class _Counter(TorchDispatchMode):
    """torch's own counter also follows modules, and fails on some of ours."""

    operations = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if count := flop_registry.get(function.overloadpacket):
            self.operations += count(*args, out_val=result)
        return result


@cache
def _matrix_rate() -> float:
    square = torch.rand(1024, 1024)
    return 2 * 1024**3 / min(timed(lambda: square @ square).seconds for _ in range(3))
