"""A sweep's tables, figures and page, from its record alone."""

import json
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from zerodiff_core.runtime.files import write_json, write_whole
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.report.journal import update_journal
from zerodiff_sweep.report.summary import Summary
from zerodiff_sweep.report.tables import Table, as_csv
from zerodiff_sweep.report.verdicts import comparisons
from zerodiff_sweep.shipped import code_version
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import Run
from zerodiff_sweep.tracking.run_index import RunIndex
from zerodiff_sweep.tracking.tracker import catch_up, publish
from zerodiff_sweep.tracking.ui import PORT, runs_link

CELL = ["dataset", "ratio", "method"]
ORIGIN = ["semantics", "revision", "device", "precision"]
RESULTS = [*CELL, "seed", "t1", "u", "s", "h", "ausuc", "oracle_h", "val_h", "run_id", "oracle_h_penalty"]
RESULTS += ["oracle_h_calibrated", "trial", "checkpoint", "penalty", *ORIGIN, "features_hash", "splits_hash", "model"]
RESULTS += ["h_no_penalty", "scatter", "t1_adapted", "h_adapted", "reads_names"]
TRIALS = [*CELL, "trial", "state", "val_h", "seconds", "run_id", "settings", "folds", "cause", *ORIGIN]
COMPARISONS = [*CELL, "against", "mean", "low", "high", "seeds", "clear", "unequal"]
STAMP = ".report.json"  # what the files were made from, and their names
REFRESH_SECONDS, REFRESH_SHARE = 5, 0.03  # the least pause, and the share of the driver's time that it aims at
GRACE_SECONDS = 60  # past the next report's time, before a page says that its sweep has been killed


def rebuild(record: Record, port: int = PORT, repair: bool = False) -> Table:
    """`repair` also brings back what was deleted in MLflow."""
    summary = Summary.of(record)
    record.note_location()
    in_step = catch_up(record, summary.manifest, summary.all_cells, repair)
    return write_report(record, summary, in_step, port)


@contextmanager
def refreshing(record: Record, manifest: Manifest) -> Iterator[None]:
    """Keep the report up to date while a sweep runs. If the sweep is cut short, the report says so."""
    done = threading.Event()

    def write(running: bool, pause: float = 0) -> None:
        with suppress(OSError):  # a full disk stops the sweep when its record is next written
            cells = [CellProgress(cell, record.runs(cell)) for cell in manifest.cells]
            write_report(record, Summary(manifest, cells, running), to_mlflow=False, pause=pause)

    def refresh() -> None:
        pause = 0.0
        while not done.wait(pause):
            start = time.thread_time()
            write(running=True, pause=pause)
            pause = min(max(REFRESH_SECONDS, (time.thread_time() - start) / REFRESH_SHARE), 3 * pause + REFRESH_SECONDS)

    thread = threading.Thread(target=refresh, daemon=True)
    thread.start()
    cut_short = True
    try:
        yield
        cut_short = False
    finally:
        done.set()
        thread.join()
        if cut_short:
            write(running=False)


def write_report(record: Record, summary: Summary, to_mlflow: bool, port: int = PORT, pause: float = 0) -> Table:
    """Files that are up to date are left alone. `pause` is the time since the last report of a running sweep."""
    folder, manifest, cells = record.folder, summary.manifest, summary.all_cells
    ids = {name: mlflow_id for name, (mlflow_id, _) in RunIndex(folder).runs().items() if name != "report"}
    runs = sorted((run.id, run.version) for progress in cells for run in progress.runs.values())
    link, place = runs_link(folder, port), str(record.s3 and record.s3.bucket)
    stamp = digest(code_version(), manifest.as_stored(), runs, ids, link, summary.running, str(folder), place)
    files = [] if summary.running else _current_files(record, stamp)
    if not files:
        from zerodiff_sweep.report.page import write_page  # slow to import

        files = _write_rows(record, "", manifest, summary.cells, ids)
        if superseded := [progress for progress in cells if not progress.cell.current]:
            _write_rows(record, "superseded/", manifest, superseded, ids)
        write_whole(folder / "comparisons.csv", as_csv(COMPARISONS, comparisons(*summary.shown)))
        update_journal(folder / "optuna.log", cells)
        files += ["comparisons.csv", "optuna.log", *write_page(record, summary, ids, link, 3 * pause + GRACE_SECONDS)]
        write_json(folder / STAMP, {"stamp": stamp, "files": files})
    if to_mlflow:
        publish(record, manifest, cells, stamp, summary.description(), files)
    return summary.table.main


def _current_files(record: Record, stamp: str) -> list[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        last = json.loads((record.folder / STAMP).read_bytes())
        paths = [(record.folder / name).resolve() for name in last["files"]]
        if last["stamp"] == stamp and all(path.is_file() and path.is_relative_to(record.folder) for path in paths):
            return list(last["files"])
    return []


def _write_rows(
    record: Record, place: str, manifest: Manifest, cells: Sequence[CellProgress], mlflow_ids: dict[str, str]
) -> list[str]:
    def row(progress: CellProgress, run: Run) -> dict[str, Any]:
        hashes = {f"{name}_hash": value for name, value in manifest.data[progress.cell.dataset]["hashes"].items()}
        derived = {
            "run_id": mlflow_ids.get(run.id),
            "settings": json.dumps(run.settings(progress.cell)),
            "folds": len(run.fold_means),
            "reads_names": progress.cell.recipe.reads_names,
            "model": record.model_uri(run),
        }
        choice = run.choice if run.state in ("complete", "pruned") else {}
        return vars(progress.cell) | vars(run) | choice | run.scores | hashes | derived

    results = (row(progress, run) for progress in cells for run in progress.results)
    trials = (row(progress, run) for progress in cells for run in progress.trials if run.ended)
    files = {f"{place}results.csv": as_csv(RESULTS, results), f"{place}trials.csv": as_csv(TRIALS, trials)}
    for name, content in files.items():
        write_whole(record.folder / name, content)
    return list(files)
