"""`--dry-run`: what a sweep would run, and how long that takes on this hardware. It writes nothing."""

import itertools
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import class_folds
from zerodiff_core.errors import Diverged
from zerodiff_core.evaluation.fit import Fit
from zerodiff_core.evaluation.protocol import evaluate
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.rehearsal import Rehearsal
from zerodiff_sweep.report.tables import Table
from zerodiff_sweep.scheduling.request import Request
from zerodiff_sweep.store.datasets import at_hand
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import Cell
from zerodiff_sweep.store.time_left import FULL_FIT, duration, run_seconds, tuning_left

# Typical of the shipped studies: trials after the first run this share of their folds, and find this share of the
# stages before their last in the cache.
FOLDS_RUN, FOUND = 0.4, 0.7
EARLY_STOP = 3  # checkpoints that a training which stops early typically reaches


def preview(request: Request, record: Record) -> Table:
    notes = []
    if record.exists:
        record.manifest().extended(request.manifest)  # refuses what the real run would
        notes = record.manifest().revisions(request.manifest)
    cells = [CellProgress(cell, record.runs(cell)) for cell in request.manifest.cells]
    rows, total, runs = [], tuning_left(cells), 0
    tuned = {progress.cell.tuning for progress in cells if progress.winner}
    for progress in cells:
        cell = progress.cell
        trials, seeds = progress.trials_left, len(progress.seeds_left)
        seconds = _seconds(request, progress, bool(cell.tuning) and cell.tuning in tuned) if trials or seeds else 0
        tuned.add(cell.tuning)
        done = f"{progress.searched}/{cell.trials}", f"{len(progress.results)}/{cell.seeds}"
        rows.append([*cell.columns, *done, str(trials + seeds), duration(seconds)])
        total, runs = total + seconds, runs + trials + seeds
    hardware, workers = request.site.hardware, request.site.capacity.workers
    notes += [
        f"{runs} runs to do: about {duration(total / workers)} with {workers} workers on {hardware.device}, "
        f"in {hardware.precision}. A cell's time comes from its finished runs, or else from a few timed steps.",
        f"Results would go to {record.folder}",
    ]
    header = ["Data", "Kept", "Method", "Trials done", "Seeds done", "Runs to do", "Worker time"]
    return Table(f"Plan: {request.manifest.title}", header, rows, notes)


def _seconds(request: Request, progress: CellProgress, tuned: bool) -> float:
    """`tuned` says that another cell pays for its extractors."""
    options, trials, seeds = request.options, progress.trials_left, len(progress.seeds_left)
    if progress.winner:
        [(trial, seed)] = run_seconds([progress])
        return trials * trial + seeds * seed
    data, hardware = request.datasets[progress.cell.dataset], request.site.hardware
    first, shared, own = request.site.call(partial(_rehearse, data, progress.cell, options.fold_count, hardware))
    found, folds = FOUND if options.reuse else 0, options.fold_count or 1
    folds_run = max(1, folds * FOLDS_RUN) if options.prune else folds
    later_trial = (own + shared * (1 - found)) * folds_run
    fits = folds + FULL_FIT * seeds * (2 if data.whole else 1)
    extraction = 0 if tuned else first
    return (extraction + shared + own) * fits + later_trial * (trials - 1)


def _rehearse(data: Dataset, cell: Cell, folds: int, hardware: Hardware) -> tuple[float, float, float]:
    """Projected seconds of one fold: of stage 1, of the others before the last, and of the last with its scores."""
    fold = class_folds(data, cell.ratio, folds)[0]
    with tempfile.TemporaryDirectory() as folder:
        runtime = Rehearsal(hardware, Cache(Path(folder)))
        times = [runtime.clock()]
        try:
            fit = Fit(at_hand(data), fold, cell.recipe, runtime)
            times.append(runtime.clock())
            with closing(evaluate(fit)) as checkpoints:
                times += (runtime.clock() for _ in itertools.islice(checkpoints, 2))
        except Diverged:
            times += [runtime.clock()] * 2
    first, to_checkpoint, *between = np.diff(times).tolist()
    if not between:
        return first, 0, to_checkpoint
    count = cell.recipe.settings.get("checkpoints", 1)
    if fit.stops_early:  # each stretch is as long as all before it
        count = 2 ** (min(count, EARLY_STOP) - 1)
    return first, max(0, to_checkpoint - between[0]), between[0] * count
