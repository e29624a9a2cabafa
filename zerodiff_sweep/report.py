"""A sweep's tables and files, from its record alone."""

import json
import statistics
from collections.abc import Sequence
from typing import Any

import jinja2
from scipy.special import stdtrit

from zerodiff_core.files import write_whole
from zerodiff_sweep.ledger import Ledger
from zerodiff_sweep.manifest import Manifest
from zerodiff_sweep.progress import CellProgress
from zerodiff_sweep.record import Record
from zerodiff_sweep.run import Run
from zerodiff_sweep.search import write_journal
from zerodiff_sweep.shipped import TEMPLATES
from zerodiff_sweep.status import fault_lines
from zerodiff_sweep.tables import Table, as_csv
from zerodiff_sweep.tracking import catch_up

SHOWN = {"t1": "T1", "u": "U", "s": "S", "h": "H", "ausuc": "AUSUC", "oracle_h": "oracle H"}
CELL = ["dataset", "ratio", "method"]
ORIGIN = ["semantics", "revision", "device", "precision"]
RESULTS = [*CELL, "seed", *SHOWN, "val_h", "run_id", "oracle_h_calibrated", "trial", "checkpoint", "penalty"]
RESULTS += [*ORIGIN, "features_hash", "splits_hash", "model"]
TRIALS = [*CELL, "trial", "state", "val_h", "seconds", "run_id", "settings", "folds", "cause", *ORIGIN]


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
    write_journal(record.folder / "optuna.log", current)
    return table


def results_table(manifest: Manifest, cells: Sequence[CellProgress]) -> Table:
    datasets = list(manifest.data)
    cells = sorted(cells, key=lambda progress: (datasets.index(progress.cell.dataset), -progress.cell.ratio))
    rows = []
    for progress in cells:
        if results := progress.results:
            figures = [interval([run.scores[name] for run in results]) for name in SHOWN]
        else:
            failed = progress.faults and all(run.finished or run.ended for run in progress.runs.values())
            figures = ["failed" if failed else "pending", *[""] * (len(SHOWN) - 1)]
        trials = sum(run.finished for run in progress.trials)
        rows.append([*progress.cell.columns, *figures, str(len(results)), str(trials)])
    header = ["Data", "Kept", "Method", *SHOWN.values(), "n", "Trials"]
    return Table(manifest.title, header, rows, _notes(manifest, cells))


def interval(values: Sequence[float]) -> str:
    """The mean, and half the width of Student's 95% interval."""
    mean, count = statistics.fmean(values), len(values)
    if count == 1:
        return f"{mean:.1f}"
    return f"{mean:.1f} ±{stdtrit(count - 1, 0.975) * statistics.stdev(values) / count**0.5:.1f}"


def _notes(manifest: Manifest, cells: Sequence[CellProgress]) -> list[str]:
    outer = manifest.protocol["outer_split"]
    notes = [
        f"Mean per-class accuracy (%) on {f'outer split {outer} of trainval' if outer else 'the test rows'}, "
        "with a 95% interval over n seeds.",
        f"Settings, checkpoint and penalty were chosen on {manifest.protocol['folds']} class folds of training rows.",
        "Oracle H is the best test H over checkpoints with no penalty, as the published programs select. "
        "It chose nothing here.",
    ]
    for name, data in manifest.data.items():
        if data["fine_tuned"]:
            notes.append(f"{name} came fine-tuned: its features have seen the discarded rows and validation classes.")
    return notes + fault_lines(cells)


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
