"""`zerodiff bench sweep`: what the engine costs for a trial that does no work."""

import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from zerodiff_sweep.launch.site import Site
from zerodiff_sweep.scheduling.driver import sweep
from zerodiff_sweep.scheduling.request import Request, load_all
from zerodiff_sweep.scheduling.update import Update
from zerodiff_sweep.scheduling.worker import Reporter, Worker
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import Run
from zerodiff_sweep.study.spec import parse_spec

REPORTS, METRICS = 20, 10


class IdleWorker(Worker):
    """Each report passes through Tune and the pruner's check, and each metric ends in the record and in MLflow."""

    def search(self, run: Run, reporter: Reporter) -> None:
        rate = run.params["dfg.lr"]
        choice = {"val_h": rate, "checkpoint": 1, "penalty": 0}
        for step in range(REPORTS):
            reporter.log(step, {f"m{i}": rate * step + i for i in range(METRICS)})
            if step < REPORTS - 1:
                reporter.send(Update("running", [0.0] * (step + 1), choice))
        reporter.send(Update("complete", [0.0] * (REPORTS - 1) + [rate], choice))


def seconds_a_trial(trials: int, sampler: str, folder: Path | None, artifacts: str | None) -> float:
    """From the end of the first trial until MLflow has the last and the report, with one trial at a time."""
    spec = parse_spec("bench", {"ratios": [1], "trials": trials, "sampler": sampler, "workers": 1, "device": "cpu"}, {})
    request = Request.of(spec, load_all(spec), Site(spec.options))
    [cell] = request.manifest.cells
    cell.seeds = 0
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        record = Record(folder or Path(scratch, f"bench-{request.manifest.id}"), artifacts)
        sweep(request, record, Path(scratch), time.monotonic(), IdleWorker)
        ends = sorted(run.ended or 0 for run in record.runs(cell))
        tracked = (record.folder / "tracking.db").stat().st_mtime
    return (max(tracked, ends[-1]) - ends[0]) / (trials - 1)
