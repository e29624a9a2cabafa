"""Keeps MLflow up to date from a thread of its own, so that an outage never holds up training."""

import copy
import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from zerodiff_sweep.ledger import embedded_uri, tracking_uri
from zerodiff_sweep.manifest import Manifest
from zerodiff_sweep.progress import CellProgress
from zerodiff_sweep.record import Record
from zerodiff_sweep.run import Run
from zerodiff_sweep.tables import console

if TYPE_CHECKING:
    from zerodiff_sweep.mirror import Mirror

PAUSE_SECONDS = 1  # between passes, so that a short run is written once
LONGEST_PAUSE_SECONDS = 30
FAILURES = 3  # in a row, before a pass is given up


class Tracker:
    def __init__(self, record: Record, manifest: Manifest, runs: Iterable[Run]) -> None:
        """`runs` are those already in the record. MLflow gets whichever it lacks."""
        self.record, self.manifest = record, manifest
        self.pending = {run.id: run for run in runs}
        self.maybe_copied = set(self.pending)
        self.error: Exception | None = None
        self._mirror: Mirror | None = None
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
            cause = re.sub(r"(?<=://)[^/\s]*@", "", str(self.error))  # an address may hold a password
            console.print(f"MLflow lacks {len(self.pending)} runs ({cause}). `zerodiff report` sends them.")

    def _loop(self) -> None:
        pause = 0.0
        while not self._closing.wait(pause):
            pause = PAUSE_SECONDS if self._pass() else min(2 * pause + 1, LONGEST_PAUSE_SECONDS)
        if self._pass() and self._mirror:
            with suppress(Exception):
                self._mirror.drop_doubles()

    def _pass(self) -> bool:
        from zerodiff_sweep.mirror import Mirror

        try:
            self._mirror = self._mirror or Mirror(self.record, self.manifest)
        except Exception as error:
            self.error = error
            return False
        with self._lock:
            runs = list(self.pending.values())
        failures = 0
        for run in runs:
            try:
                self._copy(self._mirror, run)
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

    def _copy(self, mirror: "Mirror", run: Run) -> None:
        if run.state != "running" and mirror.has(run):
            return
        # A driver may have died, or a call timed out, just after MLflow made the copy.
        new = run.id not in self.maybe_copied
        self.maybe_copied.add(run.id)
        mirror.copy(self.record.load(run.id) if run.ended else run, new)


def catch_up(record: Record, manifest: Manifest, cells: Sequence[CellProgress]) -> None:
    """Send MLflow the runs that it lacks, unless a driver is at work on the same store."""
    if record.driven_here:
        return
    runs = [run for progress in cells for run in progress.runs.values()]
    if not (record.driven or record.offline):
        runs = [run.orphaned() for run in runs]
    elif tracking_uri(record.folder) != embedded_uri(record.folder):
        runs = []
    tracker = Tracker(record, manifest, runs)
    tracker.close()
    tracker.complain()
