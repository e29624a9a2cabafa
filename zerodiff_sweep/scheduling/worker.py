"""What a worker does with a run."""

import dataclasses
import errno
import os
import socket
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import class_folds, final_split
from zerodiff_core.errors import Diverged, some
from zerodiff_core.evaluation.protocol import confirm, validate, with_trust
from zerodiff_core.evaluation.provenance import dependencies
from zerodiff_core.evaluation.selection import Choice
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.files import as_json
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_sweep.launch.site import Link
from zerodiff_sweep.process import describe_exit
from zerodiff_sweep.scheduling.memory import peak_mb
from zerodiff_sweep.scheduling.update import Update, Usage
from zerodiff_sweep.scheduling.watchdog import Watchdog
from zerodiff_sweep.store.bucket import Bucket
from zerodiff_sweep.store.datasets import at_hand
from zerodiff_sweep.store.record import artifacts
from zerodiff_sweep.store.run import Cell, Run
from zerodiff_sweep.store.shared_cache import SharedCache
from zerodiff_sweep.study.options import Options

Send = Callable[[Update], None]
CURVE_SECONDS = 15  # between updates that only carry curves
_checked: set[str] = set()  # the revisions whose code this process has been found to have


class CodeChanged(Exception):
    """A worker has other code than its sweep began with, so its result would be filed under the wrong revision."""


@dataclass(kw_only=True)
class WatchedRuntime(Runtime):
    watchdog: Watchdog

    @contextmanager
    def exclusively(self, key: str) -> Iterator[None]:
        with ExitStack() as stack:
            with self.watchdog.paused():
                stack.enter_context(super().exclusively(key))
            yield


class Reporter:
    """Adds the curves and the usage to a run's updates. The driver may answer any update by ending the attempt."""

    def __init__(self, send: Send, hardware: Hardware, cache: Cache, salt: str, watchdog: Watchdog) -> None:
        self._send = send
        self.runtime = WatchedRuntime(hardware, cache, self.log, salt, heartbeat=watchdog.beat, watchdog=watchdog)
        self.points: list[list[Any]] = []
        self.start = self.sent = time.perf_counter()

    def log(self, step: int, values: dict[str, float]) -> None:
        self.points += ([name, step, float(f"{value:.6g}")] for name, value in values.items())
        if time.perf_counter() - self.sent > CURVE_SECONDS:
            self.send(Update())

    def send(self, update: Update) -> None:
        points, self.points, self.sent = self.points, [], time.perf_counter()
        usage = Usage(
            seconds=self.sent - self.start,
            waited_seconds=self.runtime.waited_seconds,
            peak_mb=peak_mb(),
            threads=self.runtime.hardware.threads,
            host=socket.gethostname(),
            costs={stage: vars(cost) for stage, cost in self.runtime.costs.items()},
        )
        with self.runtime.watchdog.paused():
            self._send(replace(update, points=points, usage=usage))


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

    def attempt(self, run: Run, send: Send, watchdog: Watchdog) -> None:
        """A failure is reported and not raised, which keeps the worker's process for the next run."""
        if self.link.home:
            os.environ["HOME"] = self.link.home
        salt = "" if self.options.reuse else self.sweep_id + run.id
        reporter = Reporter(send, self.hardware, self.cache(), salt, watchdog)
        work = self.search if run.seed is None else self.confirm
        try:
            _check_code(self.cells[run.cell])
            with self.hardware.sharing_card(run.sharers):
                work(run, reporter)
        except (Exception, SystemExit, KeyboardInterrupt) as error:  # a plug-in can raise any of them
            reporter.send(_failure(error))

    def cache(self) -> Cache:
        folder, limit = self.cache_folder.expanduser(), self.options.cache_gb * 1e9
        if self.cache_bucket:
            return SharedCache(folder, limit, bucket=self.cache_bucket, claim=self.link.claim)
        return Cache(folder, limit)

    def search(self, run: Run, reporter: Reporter) -> None:
        cell = self.cells[run.cell]
        data = at_hand(self.datasets[cell.dataset])
        folds = class_folds(data, cell.ratio, self.options.fold_count)
        means: list[float] = []
        for choice in validate(data, folds, cell.recipe.fixing(run.params), reporter.runtime, self.options.objective):
            means.append(choice.value)
            reporter.log(len(means), {"val_h_by_fold": choice.val_h})
            complete = len(means) == len(folds)
            if complete:
                for checkpoint, h in enumerate(choice.curve, start=1):
                    reporter.log(checkpoint, {"val_h_by_checkpoint": h})
            reporter.send(Update("complete" if complete else "running", means, dataclasses.asdict(choice)))

    def confirm(self, run: Run, reporter: Reporter) -> None:
        from zerodiff_sweep.report.figures.run import seen_unseen_png  # slow to import, and search trials draw nothing

        assert run.seed is not None
        cell = self.cells[run.cell]
        data, choice = at_hand(self.datasets[cell.dataset]), Choice(**run.choice)
        split = final_split(data, cell.ratio, run.seed)
        recipe, runtime = cell.recipe.fixing(run.params), reporter.runtime
        if cell.adapt or len(split.examples):  # otherwise it would change no score
            choice = with_trust(data, class_folds(data, cell.ratio, self.options.fold_count), recipe, choice, runtime)
        result = confirm(data, split, recipe, choice, runtime, cell.probes, cell.adapt)
        files = {f"model/{name}": content for name, content in result.predictor.files().items()}
        files["kept_rows.json"] = as_json(sorted([*split.train.tolist(), *split.examples.tolist()]), indent=None)
        files["seen_unseen.png"] = seen_unseen_png(result.details["curve"], result.scores)
        for name, content in files.items():
            self.link.write(artifacts(self.folder, run) / name, content)
        reporter.send(Update("complete", scores=result.scores, by_class=result.by_class, details=result.details))


def _check_code(cell: Cell) -> None:
    """Once is enough, since a process imports each module once."""
    if cell.revision in _checked:
        return
    found = dependencies(cell.recipe)
    if changed := [name for name in found | cell.code if found.get(name) != cell.code.get(name)]:
        raise CodeChanged(
            f"{some(changed)} changed after the sweep began, or differs on this node. "
            "Undo the edit to go on, or run the command again to use the new code"
        )
    _checked.add(cell.revision)


def _failure(error: BaseException) -> Update:
    if isinstance(error, Diverged):
        return Update("diverged", cause=str(error))
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Update(errno=error.errno)
    cause = describe_exit(error) if isinstance(error, SystemExit) else f"{type(error).__name__}: {error}"
    failed = Update("failed", cause=cause, traceback="".join(traceback.format_exception(error)))
    if isinstance(error, torch.OutOfMemoryError) or "CUDA error: out of memory" in cause:
        return replace(failed, trouble="gpu_memory")
    return replace(failed, retiring="CUDA error" in cause)  # after which every call to the GPU would fail
