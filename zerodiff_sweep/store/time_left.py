"""What the rest of a sweep will cost, from the times of its finished runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from zerodiff_sweep.store.progress import CellProgress

FULL_FIT = 1.5  # a confirmation's time over a fold's, until one is measured


def run_seconds(cells: Sequence[CellProgress]) -> list[tuple[float, float]]:
    """What a trial and a confirmation take in each cell, without shared fine-tuning.

    An unmeasured cell counts as the others' mean, or 0.
    """
    trials = [cell.trial_seconds.value for cell in cells]
    seeds = [cell.seed_seconds.value or FULL_FIT * cell.fold_seconds.value for cell in cells]
    return list(zip(_filled(trials), _filled(seeds), strict=True))


def _filled(times: list[float]) -> list[float]:
    mean = sum(times) / max(1, len(times) - times.count(0))
    return [seconds or mean for seconds in times]


def tuning_left(cells: Sequence[CellProgress]) -> float:
    """Seconds of fine-tuning for the confirmations. Cells that share extractors tune once for each seed."""
    groups = defaultdict(list)
    for each in cells:
        groups[each.cell.tuning].append(each)
    seconds = 0.0
    for tuning, group in groups.items():
        folds = max((len(each.winner.fold_means) for each in group if each.winner), default=0)
        if tuning and folds:
            spent = sum((Counter(each.tuning_seconds) for each in group), Counter())
            guess = FULL_FIT * spent.pop(None, 0) / folds
            seconds += min(len(each.seeds_left) for each in group) * (spent.total() / len(spent) if spent else guess)
    return seconds


def seconds_left(cells: Sequence[CellProgress], workers: int) -> float:
    each = zip(cells, run_seconds(cells), strict=True)
    work = sum(cell.trials_left * trial + len(cell.seeds_left) * seed for cell, (trial, seed) in each)
    return (work + tuning_left(cells)) / workers


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
