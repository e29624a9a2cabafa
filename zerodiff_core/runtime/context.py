"""What the stages of one run share: hardware, the cache, and a place to report to."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.code import code_key
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors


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
    heartbeat: Callable[[], None] = lambda: None  # called after each step and stage, as a sign of life
    costs: dict[str, StageCost] = field(default_factory=dict)
    waited_seconds: float = 0

    @property
    def staged_seconds(self) -> float:
        return sum(cost.seconds for cost in self.costs.values())

    def map[T, R](self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """For every long loop of like steps, such as iterations or batches of images."""
        results = []
        for item in items:
            results.append(work(item))
            self.heartbeat()
        return results

    def key(self, stage: str, *inputs: object) -> str:
        """Functions and classes among the inputs stand for all the code that they reach."""
        inputs = tuple(code_key(each) if callable(each) else each for each in inputs)
        where = self.hardware.device, self.hardware.precision, torch.__version__
        return f"{stage}-{digest(where, self.salt, inputs)}"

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

    def stored(self, key: str, entry: str) -> Tensors | None:
        if (value := self.cache.get(key, entry, self.hardware.device)) is not None:
            cost = self._cost(key)
            cost.reused += 1
            cost.saved_seconds += value.pop("seconds").item()
        return value

    def fetch(self, key: str, entry: str, compute: Callable[[], Tensors]) -> Tensors:
        """The stored entry, or a new one. The caller holds `exclusively(key)`."""
        if (value := self.stored(key, entry)) is not None:
            return value
        cost = self._cost(key)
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

    def _cost(self, key: str) -> StageCost:
        return self.costs.setdefault(key.partition("-")[0], StageCost())
