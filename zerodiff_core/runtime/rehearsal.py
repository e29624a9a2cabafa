"""A runtime that times a few steps of each long loop, and projects the cost of the rest. Its results mean nothing."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from zerodiff_core.runtime.context import Runtime


@dataclass
class Rehearsal(Runtime):
    resume_seconds: float = math.inf
    steps: int = 5  # that are timed, of each loop
    skipped_seconds: float = 0
    timed: dict[object, tuple[Any, float]] = field(default_factory=dict)  # each loop's first result, and seconds a step

    def clock(self) -> float:
        """As if nothing had been skipped."""
        return time.perf_counter() + self.skipped_seconds

    def map[T, R](self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        results = []
        if work not in self.timed:
            results = [work(item) for item in items[:1]]  # the first step pays for page faults
            start = time.perf_counter()
            results += [work(item) for item in items[1 : 1 + self.steps]]
            if len(results) == 1:
                return results
            self.timed[work] = results[0], (time.perf_counter() - start) / (len(results) - 1)
        first, seconds = self.timed[work]
        skipped = len(items) - len(results)
        self.skipped_seconds += skipped * seconds
        return results + [first] * skipped
