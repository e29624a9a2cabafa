"""`zerodiff status`: where a sweep stands, while it runs or after."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from zerodiff_sweep.report.tables import Table
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import OUTCOMES
from zerodiff_sweep.store.time_left import duration, seconds_left


def status(record: Record) -> Table:
    manifest, driven = record.manifest(), record.driven
    cells = [CellProgress(cell, record.runs(cell)) for cell in manifest.cells if cell.current]
    rows = []
    for progress in cells:
        cell, states = progress.cell, Counter(run.state for run in progress.trials)
        running = sum(run.state == "running" for run in progress.runs.values()) if driven else 0
        counts = [*(states[state] for state in (*OUTCOMES, "failed")), running]
        best = f"{progress.winner.val_h:.1f}" if progress.winner else ""
        trials, seeds = progress.counts
        rows.append([*cell.columns, trials, *map(str, counts), best, seeds])
    header = ["Data", "Kept", "Method", "Trials", *OUTCOMES, "failed", "running", "Best val H", "Seeds"]
    left = sum(progress.trials_left + len(progress.seeds_left) for progress in cells)
    seconds = seconds_left(cells, manifest.workers)
    rest = f"{left} runs left" + (f", about {duration(seconds)}" if seconds else "")
    if driven:
        state = f"Running: {rest}."
    elif left:
        state = f"Stopped: {rest}. The same command resumes."
    else:
        state = "Finished."
    return Table(manifest.title, header, rows, [state, *reuse_lines(cells), *fault_lines(cells)])


def reuse_lines(cells: Sequence[CellProgress]) -> list[str]:
    runs = [run for progress in cells for run in progress.runs.values()]
    total = Counter[str]()
    for cost in (cost for run in runs for cost in run.costs.values()):
        total.update(cost)
    wanted = total["computed"] + total["reused"]
    if not wanted:
        return []
    return [
        f"Runs took {duration(sum(run.seconds for run in runs))}, and at most "
        f"{max(run.peak_mb for run in runs):,.0f} MB a worker. The cache had {total['reused']:,} of {wanted:,} "
        f"stage results, which saved {duration(total['saved_seconds'])}."
    ]


def fault_lines(cells: Sequence[CellProgress]) -> list[str]:
    """A line for each cause. Causes that differ only in their numbers are one."""
    groups = defaultdict(list)
    for progress in cells:
        for run in progress.faults:
            cause = run.cause.partition("\n")[0][:300]
            groups[run.state, re.sub(r"\d+", "", cause)].append((cause, str(progress.cell)))
    return [
        f"{len(members)} {state}: {members[0][0]} (in {', '.join(dict.fromkeys(cell for _, cell in members))})."
        for (state, _), members in groups.items()
    ]
