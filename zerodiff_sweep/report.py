"""A sweep's tables and files, from its record alone."""

import json
from collections.abc import Sequence
from typing import Any

import jinja2

from zerodiff_core.files import write_whole
from zerodiff_sweep.ledger import Ledger
from zerodiff_sweep.manifest import Manifest
from zerodiff_sweep.progress import CellProgress
from zerodiff_sweep.record import Record
from zerodiff_sweep.results import SHOWN, comparisons, results_table
from zerodiff_sweep.run import Run
from zerodiff_sweep.search import write_journal
from zerodiff_sweep.shipped import TEMPLATES
from zerodiff_sweep.tables import Table, as_csv
from zerodiff_sweep.tracking import catch_up

CELL = ["dataset", "ratio", "method"]
ORIGIN = ["semantics", "revision", "device", "precision"]
RESULTS = [
    *CELL,
    "seed",
    *SHOWN,
    "val_h",
    "run_id",
    "oracle_h_penalty",
    "oracle_h_calibrated",
    "trial",
    "checkpoint",
    "penalty",
]
RESULTS += [*ORIGIN, "features_hash", "splits_hash", "model"]
TRIALS = [*CELL, "trial", "state", "val_h", "seconds", "run_id", "settings", "folds", "cause", *ORIGIN]
COMPARISONS = [*CELL, "against", "mean", "low", "high", "seeds", "clear"]


def rebuild(record: Record) -> Table:
    manifest = record.manifest()
    cells = [CellProgress(cell, record.runs(cell)) for cell in manifest.cells]
    catch_up(record, manifest, cells)
    return write_report(record, manifest, cells)


def write_report(record: Record, manifest: Manifest, cells: Sequence[CellProgress]) -> Table:
    current = [progress for progress in cells if progress.cell.current]
    superseded = [progress for progress in cells if not progress.cell.current]
    _write_rows(record, "", manifest, current)
    if superseded:
        _write_rows(record, "superseded", manifest, superseded)
    table = results_table(manifest, current)
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True)
    write_whole(record.folder / "table.md", table.markdown())
    write_whole(record.folder / "table.tex", table.latex())
    write_whole(record.folder / "report.html", pages.get_template("report.html").render(table=table))
    write_whole(record.folder / "comparisons.csv", as_csv(COMPARISONS, comparisons(manifest, current)))
    write_journal(record.folder / "optuna.log", current)
    return table


def _write_rows(record: Record, place: str, manifest: Manifest, cells: Sequence[CellProgress]) -> None:
    folder = record.folder / place
    mlflow_ids = {run: mlflow_id for run, (mlflow_id, _) in Ledger(record.folder).runs().items()}

    def row(progress: CellProgress, run: Run) -> dict[str, Any]:
        hashes = {f"{name}_hash": value for name, value in manifest.data[progress.cell.dataset]["hashes"].items()}
        derived = {
            "run_id": mlflow_ids.get(run.id),
            "settings": json.dumps(run.settings(progress.cell)),
            "folds": len(run.fold_means),
            "model": record.model_uri(run),
        }
        choice = run.choice if run.state in ("complete", "pruned") else {}
        return vars(progress.cell) | vars(run) | choice | run.scores | hashes | derived

    results = (row(progress, run) for progress in cells for run in progress.results)
    trials = (row(progress, run) for progress in cells for run in progress.trials if run.ended)
    write_whole(folder / "results.csv", as_csv(RESULTS, results))
    write_whole(folder / "trials.csv", as_csv(TRIALS, trials))
