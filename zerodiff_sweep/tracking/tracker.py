"""Keeps MLflow up to date from a thread of its own, so that an outage never holds up training."""

import copy
import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from filelock import BaseFileLock, FileLock

from zerodiff_sweep.console import console
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import Run
from zerodiff_sweep.tracking.run_index import RunIndex, embedded_uri, tracking_uri

if TYPE_CHECKING:
    from zerodiff_sweep.tracking.mlflow_writer import MlflowWriter

PAUSE_SECONDS = 1  # between passes, so that a short run is written once
LONGEST_PAUSE_SECONDS = 30
FAILURES = 3  # in a row, before a pass is given up


class Tracker:
    def __init__(self, record: Record, manifest: Manifest, runs: Iterable[Run] | None) -> None:
        """`runs` are those already in the record, of which MLflow gets whichever it lacks. With None, it has all."""
        self.record, self.manifest, self._idle = record, manifest, runs is None
        self.pending = {run.id: run for run in runs or ()}
        self._writing = _writing(record)
        self.maybe_copied = set(self.pending)
        self.error: Exception | None = None
        self._writer: MlflowWriter | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._thread.start()

    def follow(self, run: Run) -> None:
        with self._lock:
            self.pending[run.id] = copy.copy(run) if run.state == "running" else run.slim()

    def close(self, seconds: float | None = None) -> None:
        """Make a last pass."""
        self._closing.set()
        self._thread.join(seconds)

    def complain(self) -> None:
        if self.pending:
            console.print(
                f"MLflow lacks {len(self.pending)} runs ({_cause(self.error)}). `zerodiff report` sends them."
            )

    def _loop(self) -> None:
        pause = 0.0
        while not self._closing.wait(pause):
            pause = PAUSE_SECONDS if self._pass() else min(2 * pause + 1, LONGEST_PAUSE_SECONDS)
        if self._pass() and self._writer:
            with suppress(Exception):
                self._writer.drop_doubles()
        self._writing.release(force=True)

    def _pass(self) -> bool:
        if self._idle and not self.pending:
            return True
        from zerodiff_sweep.tracking.mlflow_writer import MlflowWriter

        try:
            self._writing.acquire()
            self._writer = self._writer or MlflowWriter(self.record, self.manifest)
        except Exception as error:
            self.error = error
            return False
        with self._lock:
            runs = list(self.pending.values())
        failures = 0
        for run in runs:
            try:
                self._copy(self._writer, run)
                failures = 0
            except Exception as error:  # whatever goes wrong in MLflow, the record has the run
                self.error, failures = error, failures + 1
            with self._lock:
                latest = self.pending.pop(run.id)
                if failures or latest is not run:
                    self.pending[run.id] = latest  # at the back, where it blocks no other
            if failures == FAILURES:
                break
        return not failures

    def _copy(self, writer: MlflowWriter, run: Run) -> None:
        if run.state != "running" and writer.has(run):
            return
        # A driver may have died, or a call timed out, just after MLflow made the copy.
        new = run.id not in self.maybe_copied
        self.maybe_copied.add(run.id)
        writer.copy(self.record.load(run.id) if run.ended else run, new)


def catch_up(record: Record, manifest: Manifest, cells: Sequence[CellProgress], repair: bool = False) -> bool:
    """Send MLflow the runs that it lacks, unless a driver is at work on the same store. Says whether it has all."""
    if record.driven_here:
        return False
    runs = [run for progress in cells for run in progress.runs.values()]
    if not (record.driven or record.offline):
        runs = [run.orphaned() for run in runs]
    elif tracking_uri(record.folder) != embedded_uri(record.folder):
        runs = []
    tracker = Tracker(record, manifest, runs)
    tracker.close()
    tracker.complain()
    in_step = bool(runs) and not tracker.pending
    if repair and in_step:
        _repair(record, manifest, cells)
    return in_step


def _repair(record: Record, manifest: Manifest, cells: Sequence[CellProgress]) -> None:
    from zerodiff_sweep.tracking.mlflow_writer import MlflowWriter

    try:
        with _writing(record):
            runs, files = MlflowWriter(record, manifest).repair(cells)
    except Exception as error:
        return console.print(f"Could not look for what MLflow has lost ({_cause(error)}).")
    if runs or files:
        console.print(f"Brought back in MLflow: {runs} deleted run(s), and the files of {files} run(s).")


def unsent(record: Record, runs: Sequence[Run]) -> Sequence[Run] | None:
    """None if the folder's own store is known to have all, which spares a finished sweep the import of MLflow."""
    sent = _sent(record)
    return None if runs and all(sent.get(run.id) == run.version for run in runs) else runs


def publish(
    record: Record, manifest: Manifest, cells: Sequence[CellProgress], stamp: str, table: str, files: Sequence[str]
) -> None:
    """Give MLflow the report whose files have this stamp."""
    if _sent(record).get("report") == stamp:
        return
    from zerodiff_sweep.tracking.mlflow_writer import MlflowWriter

    try:
        with _writing(record):
            MlflowWriter(record, manifest).publish(cells, stamp, table, files)
    except Exception as error:  # whatever goes wrong in MLflow, the folder has the report
        console.print(f"MLflow lacks the report ({_cause(error)}). `zerodiff report` sends it.")


def _sent(record: Record) -> dict[str, str]:
    """Nothing is taken on trust of a server."""
    folder = record.folder
    if tracking_uri(folder) != embedded_uri(folder) or not (folder / "mlflow.db").exists():
        return {}
    index = RunIndex(folder)
    return {name: version for name, (_, version) in index.runs().items()} if index.is_of_embedded_store() else {}


def _writing(record: Record) -> BaseFileLock:
    """Two commands that both found a run missing would make it twice."""
    return FileLock(record.folder / ".tracking.lock", timeout=60)


def _cause(error: Exception | None) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", str(error))  # an address may hold a password
