"""Which method leads, and which differences are clear. Only cells on equal terms are judged."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from zerodiff_core.evaluation.compare import FEWEST_SEEDS, ByClass, Difference, difference
from zerodiff_sweep.report.terms import unequal_terms
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress


@dataclass
class Group:
    """The cells of one data set and ratio, which share their kept rows."""

    cells: list[CellProgress]
    against: str  # the method that others are set against, if not the best

    @property
    def name(self) -> str:
        return " ".join(self.cells[0].cell.columns[:2])

    @cached_property
    def scored(self) -> list[CellProgress]:
        return [progress for progress in self.cells if progress.results]

    @cached_property
    def unequal(self) -> str:
        return unequal_terms(self.scored)

    def rank(self, progress: CellProgress, score: str) -> int | None:
        """From 1, for the best. None where there is nothing to rank it against on equal terms."""
        if not progress.results or len(self.scored) < 2 or self.unequal:
            return None
        means = sorted({_mean(each, score) for each in self.scored}, reverse=True)
        return means.index(_mean(progress, score)) + 1

    def reference(self, progress: CellProgress) -> CellProgress | None:
        """What a cell is set against: the best, or the named method at the same varied settings."""
        candidates = self.scored
        if self.against:
            named = (each for each in candidates if each.cell.family == self.against)
            candidates = [each for each in named if each.cell.varied.items() <= progress.cell.varied.items()]
        best = max(candidates, key=lambda each: _mean(each, "h"), default=None)
        return best if progress.results and best is not progress else None

    def verdict(self, progress: CellProgress) -> str:
        """For the table's last column."""
        reference = self.reference(progress)
        if not reference:
            return ""
        gap = _gap(progress, reference)
        if not gap:
            return "unequal terms"
        if gap.clear:
            return f"{gap.mean:+.1f} ({gap.low:+.1f} to {gap.high:+.1f})"
        return "no clear difference" if gap.seeds >= FEWEST_SEEDS else "too few seeds"

    def finding(self) -> str:
        """Which method leads, and which differences are clear."""
        if self.unequal:
            return f"No verdict: the methods differ in {self.unequal}."
        best = max(self.scored, key=lambda each: _mean(each, "h"))
        verb = "leads with" if len(self.scored) > 1 else "has"
        sentences = [f"{best.cell.method} {verb} an H of {_mean(best, 'h'):.1f}."]
        gaps = {}
        for progress in self.scored:
            reference = self.reference(progress)
            if reference and (gap := _gap(progress, reference)):
                gaps[progress.cell.method] = gap
        clear = {method: gap.mean for method, gap in gaps.items() if gap.clear}
        other = self.against or "it"
        for side, sign in (("above", 1), ("below", -1)):
            if listed := [f"{method} ({mean:+.1f})" for method, mean in clear.items() if mean * sign > 0]:
                sentences.append(f"Clearly {side} {other}: {'; '.join(listed)}.")
        if gaps and not clear:
            few = all(gap.seeds < FEWEST_SEEDS for gap in gaps.values())
            sentences.append("Too few seeds to judge differences." if few else f"None differs clearly from {other}.")
        return " ".join(sentences)


def groups_of(manifest: Manifest, cells: Sequence[CellProgress]) -> list[Group]:
    datasets = list(manifest.data)
    # `--methods` may have left out the method that the study names.
    against = manifest.against if any(each.cell.family == manifest.against for each in cells) else ""

    def place(progress: CellProgress) -> tuple[int, float]:
        return datasets.index(progress.cell.dataset), -progress.cell.ratio

    return [Group(list(group), against) for _, group in itertools.groupby(sorted(cells, key=place), place)]


def findings(manifest: Manifest, cells: Sequence[CellProgress]) -> list[tuple[str, str]]:
    return [(f"{group.name}:", group.finding()) for group in groups_of(manifest, cells) if group.scored]


def comparisons(manifest: Manifest, cells: Sequence[CellProgress]) -> Iterator[dict[str, Any]]:
    """A row for each ordered pair. One on unequal terms has the reason in place of the figures."""
    for group in groups_of(manifest, cells):
        for first, second in itertools.combinations(group.scored, 2):
            forth: dict[str, Any] = {"clear": False, "unequal": unequal_terms([first, second])}
            back = dict(forth)
            if gap := _gap(first, second):
                forth |= vars(gap) | {"clear": gap.clear}
                back = forth | {"mean": -gap.mean, "low": -gap.high, "high": -gap.low}
            yield vars(first.cell) | forth | {"against": second.cell.method}
            yield vars(second.cell) | back | {"against": first.cell.method}


def by_seed(progress: CellProgress) -> dict[int, ByClass]:
    return {run.seed or 0: run.by_class for run in progress.results}


def _gap(first: CellProgress, second: CellProgress) -> Difference | None:
    return None if unequal_terms([first, second]) else difference(by_seed(first), by_seed(second))


def _mean(progress: CellProgress, score: str) -> float:
    """As it is shown, so that figures that look alike rank alike."""
    return round(statistics.fmean(run.scores[score] for run in progress.results), 1)
