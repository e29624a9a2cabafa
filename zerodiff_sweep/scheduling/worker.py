"""What a worker does with a run."""

import dataclasses
import errno
import os
import resource
import socket
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import class_folds, final_split
from zerodiff_core.errors import Diverged
from zerodiff_core.evaluation.protocol import confirm, validate
from zerodiff_core.evaluation.selection import Choice
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.files import as_json
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_sweep.launch.site import Link
from zerodiff_sweep.store.bucket import Bucket
from zerodiff_sweep.store.datasets import at_hand
from zerodiff_sweep.store.record import artifacts
from zerodiff_sweep.store.run import Cell, Run
from zerodiff_sweep.store.shared_cache import SharedCache
from zerodiff_sweep.study.options import Options

Send = Callable[[dict[str, Any]], None]
CURVE_SECONDS = 15  # between reports that only carry curves


def peak_mb(maxrss: int = 0) -> float:
    """Of this process, unless another's figure is given."""
    return (maxrss or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) / (
        2**20 if sys.platform == "darwin" else 2**10
    )


class Reporter:
    """Sends changes to a run's fields. The driver may answer any of them by ending the attempt."""

    def __init__(self, send: Send, hardware: Hardware, cache: Cache, salt: str) -> None:
        self._send = send
        self.runtime = Runtime(hardware, cache, self.log, salt)
        self.points: list[list[Any]] = []
        self.start = self.sent = time.perf_counter()

    def log(self, step: int, values: dict[str, float]) -> None:
        self.points += ([name, step, float(f"{value:.6g}")] for name, value in values.items())
        if time.perf_counter() - self.sent > CURVE_SECONDS:
            self.send()

    def send(self, **changes: Any) -> None:
        points, self.points, self.sent = self.points, [], time.perf_counter()
        usage = {
            "seconds": self.sent - self.start,
            "waited_seconds": self.runtime.waited_seconds,
            "peak_mb": peak_mb(),
            "host": socket.gethostname(),
            "threads": self.runtime.hardware.threads,
            "costs": {stage: vars(cost) for stage, cost in self.runtime.costs.items()},
        }
        self._send(changes | usage | {"points": points})


@dataclass
class Worker:
    """All that the runs of one sweep need."""

    sweep_id: str
    cells: dict[str, Cell]
    datasets: dict[str, Dataset]
    options: Options
    hardware: Hardware
    folder: Path  # on the driver's machine
    link: Link
    cache_folder: Path  # on each machine, so it may start with ~
    cache_bucket: Bucket | None

    def attempt(self, run: Run, send: Send) -> None:
        """A failure is reported and not raised, which keeps the worker's process for the next run."""
        if self.link.home:
            os.environ["HOME"] = self.link.home
        reporter = Reporter(send, self.hardware, self.cache(), "" if self.options.reuse else self.sweep_id + run.id)
        try:
            with self.hardware.sharing_card(run.sharers):
                (self.search if run.seed is None else self.confirm)(run, reporter)
        except Diverged as error:
            reporter.send(state="diverged", cause=str(error))
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                return send({"errno": error.errno})  # no fault of this run's: the sweep stops
            cause = f"{type(error).__name__}: {error}"
            cramped = isinstance(error, torch.OutOfMemoryError) or "CUDA error: out of memory" in cause
            if "CUDA error" in cause and not cramped:  # its every later call would fail, so this process must go
                reporter.send(cause=cause, traceback=traceback.format_exc())
                raise
            reporter.send(state="failed", cause=cause, traceback=traceback.format_exc(), out_of_memory=cramped)

    def cache(self) -> Cache:
        own = self.cache_folder.expanduser(), self.options.cache_gb * 1e9
        return SharedCache(*own, bucket=self.cache_bucket, claim=self.link.claim) if self.cache_bucket else Cache(*own)

    def search(self, run: Run, reporter: Reporter) -> None:
        cell = self.cells[run.cell]
        data = at_hand(self.datasets[cell.dataset])
        folds = class_folds(data, cell.ratio, self.options.folds)
        means: list[float] = []
        for choice in validate(data, folds, cell.recipe.fixing(run.params), reporter.runtime):
            means.append(choice.val_h)
            reporter.log(len(means), {"val_h_by_fold": choice.val_h})
            if complete := len(means) == len(folds):
                for checkpoint, h in enumerate(choice.curve, start=1):
                    reporter.log(checkpoint, {"val_h_by_checkpoint": h})
            state = "complete" if complete else "running"
            reporter.send(state=state, fold_means=means, choice=dataclasses.asdict(choice))

    def confirm(self, run: Run, reporter: Reporter) -> None:
        from zerodiff_sweep.report.figures.run import seen_unseen_png  # slow to import, and search trials draw nothing

        assert run.seed is not None
        cell = self.cells[run.cell]
        data, choice = at_hand(self.datasets[cell.dataset]), Choice(**run.choice)
        split = final_split(data, cell.ratio, run.seed)
        result = confirm(data, split, cell.recipe.fixing(run.params), choice, reporter.runtime, cell.probes)
        files = {f"model/{name}": content for name, content in result.predictor.files().items()}
        files["kept_rows.json"] = as_json(split.train.tolist(), indent=None)
        files["seen_unseen.png"] = seen_unseen_png(result.details["curve"], result.scores)
        for name, content in files.items():
            self.link.write(artifacts(self.folder, run) / name, content)
        reporter.send(state="complete", scores=result.scores, by_class=result.by_class, details=result.details)
