"""Sentences on what a sweep's runs cost, and on those that failed."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.time_left import duration


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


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
            groups["trial" if run.seed is None else "seed", run.state, re.sub(r"\d+", "", cause)].append(
                (cause, str(progress.cell))
            )
    lines = []
    for (kind, state, _), members in groups.items():
        cells_named = ", ".join(dict.fromkeys(cell for _, cell in members))
        lines.append(f"{counted(len(members), kind)} {state}: {members[0][0]} (in {cells_named}).")
    return lines
