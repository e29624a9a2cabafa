"""What a worker tells the driver about a run."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from zerodiff_sweep.store.run import Run


@dataclass(frozen=True)
class Usage:
    """What the attempt has cost so far."""

    seconds: float
    waited_seconds: float = 0
    peak_mb: float = 0
    threads: int = 0
    host: str = ""
    costs: dict[str, dict[str, int | float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Update:
    """Its fields mean what a `Run`'s do. An empty one leaves the run's as it is."""

    state: Literal["running", "complete", "diverged", "failed", "interrupted"] = "running"
    fold_means: list[float] = field(default_factory=list)
    choice: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    by_class: dict[str, list[float]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    cause: str = ""
    traceback: str = ""
    points: list[list[Any]] = field(default_factory=list)  # since the last update
    usage: Usage | None = None
    trouble: Literal["stall", "gpu_memory"] | None = None  # failures that trying the same again would not cure
    errno: int | None = None  # of a full disk, which is no fault of the run's and stops the sweep
    retiring: bool = False  # the worker's process is unfit for another run, and ends

    def apply(self, run: Run) -> None:
        run.state, run.cause, run.traceback = self.state, self.cause, self.traceback
        run.points += self.points
        if self.fold_means:
            run.fold_means, run.choice = self.fold_means, self.choice
        if self.scores:
            run.scores, run.by_class, run.details = self.scores, self.by_class, self.details
        if usage := self.usage:
            run.seconds, run.waited_seconds, run.costs = usage.seconds, usage.waited_seconds, usage.costs
            run.peak_mb, run.threads, run.host = usage.peak_mb, usage.threads, usage.host

    def as_json(self) -> str:
        return json.dumps(vars(self) | {"usage": self.usage and vars(self.usage)})

    @classmethod
    def parse(cls, text: str) -> Update:
        fields = json.loads(text)
        usage = fields.pop("usage")
        return cls(**fields, usage=usage and Usage(**usage))
