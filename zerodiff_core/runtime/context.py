"""What the stages of one run share: hardware, the cache, and a place to report to."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import torch

from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors

T = TypeVar("T")
R = TypeVar("R")

# Raise a stage's number whenever its output changes. Cache keys and cell revisions follow.
VERSIONS = {
    "extractor": 1, "space": 1, "classifier": 1, "head": 1, "drg": 1, "dfg": 1, "branches": 1,
    "clswgan": 1, "vaegan": 1, "tfvaegan": 1, "cegan": 1, "sdvae": 1, "dfcaflow": 1, "ddgan": 1,
    "zla": 1, "classnorm": 1, "closed_form": 1,
    "model": 1,  # what a plug-in stands on
}  # fmt: skip


@dataclass
class StageCost:
    computed: int = 0
    reused: int = 0
    seconds: float = 0
    saved_seconds: float = 0


@dataclass
class Runtime:
    hardware: Hardware
    cache: Cache
    log: Callable[[int, dict[str, float]], None] = lambda step, values: None
    salt: str = ""  # keys with another salt are never met, which turns reuse off
    resume_seconds: float = 60
    step_limit: int | None = None  # a dry run trains this many steps, and projects the cost of the rest
    heartbeat: Callable[[], None] = lambda: None  # called after each step and stage, as a sign of life
    costs: dict[str, StageCost] = field(default_factory=dict)
    waited_seconds: float = 0
    skipped_seconds: float = 0

    @property
    def staged_seconds(self) -> float:
        return sum(cost.seconds for cost in self.costs.values())

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """For every long loop of like steps, such as iterations or batches of images."""
        results = []
        for item in items:
            results.append(work(item))
            self.heartbeat()
        return results

    def key(self, stage: str, *inputs: object) -> str:
        where = self.hardware.device, self.hardware.precision, torch.__version__
        return f"{stage}-{digest(VERSIONS[stage], where, self.salt, self.step_limit, inputs)}"

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Log under `name/`."""
        outer = self.log
        self.log = lambda step, values: outer(step, {f"{name}/{key}": value for key, value in values.items()})
        try:
            yield
        finally:
            self.log = outer

    @contextmanager
    def exclusively(self, key: str) -> Iterator[None]:
        start = time.perf_counter()
        with self.cache.lock(key):
            self.waited_seconds += time.perf_counter() - start
            yield

    def fetch(self, key: str, entry: str, compute: Callable[[], Tensors]) -> Tensors:
        """The stored entry, or a new one. The caller holds `exclusively(key)`."""
        cost = self.costs.setdefault(key.partition("-")[0], StageCost())
        if (value := self.cache.get(key, entry, self.hardware.device)) is not None:
            cost.reused += 1
            cost.saved_seconds += value.pop("seconds").item()
            return value
        start, waited, staged = time.perf_counter(), self.waited_seconds, self.staged_seconds
        value = {name: tensor.contiguous() for name, tensor in sorted(compute().items())}  # as if it had been loaded
        seconds = time.perf_counter() - start - (self.waited_seconds - waited)
        self.cache.put(key, entry, value | {"seconds": torch.tensor(seconds)})
        self.heartbeat()
        cost.computed += 1
        cost.seconds += seconds - (self.staged_seconds - staged)  # stages that ran inside it count for themselves
        return value

    def once(self, key: str, compute: Callable[[], Tensors]) -> Tensors:
        with self.exclusively(key):
            return self.fetch(key, "result", compute)
