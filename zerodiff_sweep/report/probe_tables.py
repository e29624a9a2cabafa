"""What the probes of confirmation runs found, and its tables."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from zerodiff_sweep.report.intervals import interval
from zerodiff_sweep.report.tables import Table
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import Cell

Found = list[tuple[Cell, list[dict[str, Any]]]]  # each cell, with what each of its seeds found
NAMES = ["Data", "Kept", "Method"]
GAPS = {"adv": "Δ_adv", "diff": "Δ_diff"}


def probed(record: Record, cells: Sequence[CellProgress]) -> dict[str, Found]:
    found: dict[str, Found] = defaultdict(list)
    for progress in sorted((each for each in cells if each.cell.probes), key=lambda e: (e.cell.dataset, -e.cell.ratio)):
        details = [record.load(run.id).details for run in progress.results]
        for probe in progress.cell.probes:
            seeds = [each[probe] for each in details if probe in each]
            # Rows that differ only in their classifier have the same networks inside.
            if seeds and not any(cell.family == progress.cell.family and seeds == same for cell, same in found[probe]):
                found[probe].append((progress.cell, seeds))
    return {probe: each for probe, each in found.items() if each}


def probe_tables(found: dict[str, Found]) -> dict[str, Table]:
    makers = {"critic_gaps": _gaps_table, "sdi": _scatter_table}
    return {probe: make(found[probe]) for probe, make in makers.items() if probe in found}


def _gaps_table(found: Found) -> Table:
    rows = [
        [*cell.columns, *(interval([s[gap][-1] for s in seeds], 3) if gap in seeds[0] else "" for gap in GAPS)]
        for cell, seeds in found
    ]
    notes = [
        "Δ_adv (Eq. 18) is D_adv's score on training rows, less that on test rows of the same classes: the more, the "
        "more it has memorised. Δ_diff (Eq. 19) is D_diff's score on real noised rows, less that on generated ones.",
        "Means with a 95% interval over seeds. They chose nothing.",
    ]
    return Table(
        "Critic gaps at the end of training", [*NAMES, *GAPS.values()], rows, notes, cells=[c.id for c, _ in found]
    )


def _scatter_table(found: Found) -> Table:
    steps = max(len(seeds[0]["gap"]) for _, seeds in found)
    rows = []
    for cell, seeds in found:
        gaps = [interval(values, 2) for values in zip(*(seed["gap"] for seed in seeds), strict=True)]
        means = [sum(seed["scatters"]) / len(seed["scatters"]) for seed in seeds], [s["real_scatter"] for s in seeds]
        rows.append([*cell.columns, *gaps, *[""] * (steps - len(gaps)), *(interval(each, 2) for each in means)])
    header = [*NAMES, *(f"Δ after step {step + 1}" for step in range(steps)), "Mean scatter", "Of real rows"]
    notes = [
        "Scatter is the mean distance of a class's 200 generated rows from their mean, in the feature space. Δ is the "
        "most complex class's less the simplest's, on rows drawn anew once the two were picked.",
        "Means with a 95% interval over seeds, each of which picks its own two classes.",
    ]
    return Table("Scatter gap along the reverse chain", header, rows, notes, cells=[cell.id for cell, _ in found])
