"""`zerodiff sweep`: runs what the record lacks, then reports."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from zerodiff_sweep.console import console
from zerodiff_sweep.launch.health import check_cache, on_any_node
from zerodiff_sweep.report.files import refreshing, write_report
from zerodiff_sweep.report.notes import counted, reuse_lines
from zerodiff_sweep.report.summary import Summary
from zerodiff_sweep.scheduling.planner import Planner
from zerodiff_sweep.scheduling.progress_bar import ProgressBar
from zerodiff_sweep.scheduling.request import Request
from zerodiff_sweep.scheduling.worker import Worker
from zerodiff_sweep.shipped import code_version
from zerodiff_sweep.store.bucket import S3Error
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import Run
from zerodiff_sweep.store.shared_cache import trim_bucket
from zerodiff_sweep.store.time_left import duration
from zerodiff_sweep.tracking.tracker import Tracker, unsent
from zerodiff_sweep.tracking.ui import how_to_open

MOST_MODELS = 4  # that are named at the end. results.csv has all
WIND_DOWN_SECONDS = 5  # to stop Ray and write the report
LAST_TRACKING_SECONDS = 10  # after Ctrl-C or an error


def sweep(request: Request, record: Record, cache: Path, start: float, kind: type[Worker] = Worker) -> bool:
    """Whether every cell has all its scores, with no run left failed. `start` is when the time budget began."""
    cache = on_any_node(cache)
    request.site.call(partial(check_cache, cache))
    new_here = not record.exists
    with record.driving():
        if new_here and record.exists and record.s3:
            console.print(f"Going on with the sweep in {record.s3.bucket}. For a new one, give --out another name.")
        manifest = _admit(request.manifest, record)
        cells = {cell.id: CellProgress(cell, map(Run.orphaned, record.runs(cell))) for cell in manifest.cells}
        asked = [cells[cell.id] for cell in request.manifest.cells]
        options, capacity, hardware = request.options, request.site.capacity, request.site.hardware
        deadline = start + 60 * options.minutes - WIND_DOWN_SECONDS if options.minutes else math.inf
        runs = [run for progress in cells.values() for run in progress.runs.values()]
        tracker = Tracker(record, manifest, unsent(record, runs))
        bar = ProgressBar(asked, capacity.workers, deadline)

        def on_change(run: Run) -> None:
            tracker.follow(run)
            if run.ended:
                bar.update()

        planner = Planner(asked, record, options, capacity, deadline, on_change)
        try:
            if not planner.done:
                console.print(
                    f"{counted(len(asked), 'cell')}, {counted(capacity.workers, 'worker')} "
                    f"on {hardware.device} in {hardware.precision}. "
                    f"Results go to {record.s3.bucket if record.s3 else record.folder}"
                )
                line = f"zerodiff {code_version()} and {request.site.call(hardware.describe)}."
                if line not in manifest.environments:
                    manifest.environments.append(line)
                    record.save_manifest(manifest)
                with bar, refreshing(record, manifest):
                    _execute(request, manifest, planner, cache, kind)
        except BaseException:
            for run in (run for progress in asked for run in progress.runs.values() if run.state == "running"):
                tracker.follow(run.orphaned())
            tracker.close(LAST_TRACKING_SECONDS)
            raise
        tracker.close()
        write_report(
            record, Summary(manifest, list(cells.values()), running=False), to_mlflow=not tracker.pending
        ).show()
    _sum_up(record, asked, planner, time.monotonic() - start)
    tracker.complain()
    return all(progress.whole for progress in asked)


def _admit(asked: Manifest, record: Record) -> Manifest:
    manifest = asked
    if record.exists:
        stored = record.manifest()
        manifest = stored.extended(asked)
        for line in stored.revisions(asked):
            console.print(line)
    record.save_manifest(manifest)
    return manifest


def _execute(request: Request, manifest: Manifest, planner: Planner, cache: Path, kind: type[Worker]) -> None:
    record, options, hardware = planner.record, request.options, request.site.hardware
    cells = {name: progress.cell for name, progress in planner.cells.items()}
    bucket = record.bucket and record.bucket / "cache"
    with request.site.ray(sum(data.nbytes for data in request.datasets.values())) as link:
        from zerodiff_sweep.scheduling.engine import execute  # imports Ray, which a local site has to set up first

        worker = kind(manifest.id, cells, request.datasets, options, hardware, record.folder, link, cache, bucket)
        execute(planner, worker, request.site.watch)
    if bucket:
        with suppress(S3Error):  # the next sweep trims it
            trim_bucket(bucket, options.cache_gb * 1e9)


def _sum_up(record: Record, cells: Sequence[CellProgress], planner: Planner, seconds: float) -> None:
    lines = [""]
    if planner.out_of_time:
        lines.append("The time budget ended the search early. The same command takes it further.")
    if planner.busy_seconds:
        share = planner.busy_seconds / (seconds * planner.capacity.workers)
        lines += [f"This took {duration(seconds)}, and workers computed for {share:.0%} of it.", *reuse_lines(cells)]
    if len(cells) <= MOST_MODELS:
        first = [(progress.cell, progress.results[0]) for progress in cells if progress.results]
        lines += [f"The model of {cell}: {record.model_uri(run, whole=True)}" for cell, run in first]
    lines.append(f"Files: {record.folder} (report.html, table.md, results.csv, trials.csv, models in artifacts/)")
    lines.append(f"MLflow: {how_to_open(record.folder)}")
    console.print("\n".join(lines))
