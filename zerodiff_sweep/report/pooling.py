"""`--class-splits`: one row for all draws of a data set's unseen classes, so that its interval covers that choice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress
from zerodiff_sweep.store.run import Run


class Pooled(CellProgress):
    """Each draw that has all its seeds stands in for one seed, with their mean."""

    def __init__(self, dataset: str, draws: dict[int, CellProgress]) -> None:
        super().__init__(replace(draws[min(draws)].cell, dataset=dataset))
        # A later command with fewer draws may have revised only the first ones.
        self.draws = {number: each for number, each in draws.items() if each.cell.revision == self.cell.revision}

    @property
    def results(self) -> list[Run]:
        whole = {number: each for number, each in self.draws.items() if each.results and not each.seeds_left}
        return [_mean(each.results, number - 1) for number, each in sorted(whole.items())]

    @property
    def finished_trials(self) -> int:
        return min(each.finished_trials for each in self.draws.values())

    @property
    def has_failed(self) -> bool:
        return all(each.has_failed for each in self.draws.values())

    @property
    def faults(self) -> list[Run]:
        return [run for each in self.draws.values() for run in each.faults]


def pooled(manifest: Manifest, cells: Sequence[CellProgress]) -> tuple[Manifest, Sequence[CellProgress]]:
    """As the tables and figures show them."""
    if not manifest.protocol.get("redrawn"):
        return manifest, cells
    draws: dict[tuple[str, float, str], dict[int, CellProgress]] = defaultdict(dict)
    for progress in cells:
        draw = manifest.data[progress.cell.dataset]["draw"]
        draws[draw["of"], progress.cell.ratio, progress.cell.method][draw["number"]] = progress
    data = {each["draw"]["of"]: each for each in manifest.data.values()}
    return replace(manifest, data=data), [Pooled(dataset, found) for (dataset, _, _), found in draws.items()]


def _mean(runs: Sequence[Run], seed: int) -> Run:
    names = [name for name in runs[0].scores if all(name in run.scores for run in runs)]
    # Draws have no classes in common, so a comparison resamples whole draws.
    by_class = {side: [fmean(fmean(run.by_class[side]) for run in runs)] for side in runs[0].by_class}
    return replace(
        runs[0], seed=seed, scores={n: fmean(run.scores[n] for run in runs) for n in names}, by_class=by_class
    )
