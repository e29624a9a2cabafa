"""Which method leads, and which differences are clear. Only cells on equal terms are judged."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from zerodiff_core.data.splits import ROUGH_BELOW
from zerodiff_core.evaluation.compare import FEWEST_SEEDS, SIDES, ByClass, Difference, difference
from zerodiff_sweep.report.terms import unequal_terms
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.progress import CellProgress

MARK = "†"  # of rows whose encoder has probably met the unseen classes' names


@dataclass
class Group:
    """The cells of one data set and ratio, which share their kept rows, and which all or none read names."""

    cells: list[CellProgress]
    against: str  # the method that others are set against, if not the best
    objective: str = "h"

    @property
    def score(self) -> str:
        """What the verdicts are on. AUSUC has no value for each class, and so no interval over classes."""
        return "T1" if self.objective == "t1" else "H"

    @property
    def name(self) -> str:
        return " ".join([*self.cells[0].cell.columns[:2], MARK] if self.reads_names else self.cells[0].cell.columns[:2])

    @property
    def reads_names(self) -> bool:
        return self.cells[0].cell.recipe.reads_names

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
        if not all(score in run.scores for each in self.scored for run in each.results):
            return None
        means = sorted({_mean(each, score) for each in self.scored}, reverse=True)
        return means.index(_mean(progress, score)) + 1

    def reference(self, progress: CellProgress) -> CellProgress | None:
        """What a cell is set against: the best, or the named method at the same varied settings."""
        candidates = self.scored
        if self.against:
            named = (each for each in candidates if each.cell.family == self.against)
            candidates = [each for each in named if each.cell.varied.items() <= progress.cell.varied.items()]
        best = max(candidates, key=lambda each: _mean(each, self.score.lower()), default=None)
        return best if progress.results and best is not progress else None

    def gap(self, first: CellProgress, second: CellProgress) -> Difference | None:
        sides = ("t1",) if self.objective == "t1" else SIDES
        return None if unequal_terms([first, second]) else difference(by_seed(first), by_seed(second), sides)

    def verdict(self, progress: CellProgress) -> str:
        """For the table's last column."""
        reference = self.reference(progress)
        if not reference:
            return ""
        gap = self.gap(progress, reference)
        if not gap:
            return "unequal terms"
        if gap.clear:
            return f"{gap.mean:+z.1f} ({gap.low:+z.1f} to {gap.high:+z.1f})"
        return "no clear difference" if gap.seeds >= FEWEST_SEEDS else "too few seeds"

    def finding(self) -> Iterator[str]:
        """Which method leads, and which differences are clear. Each sentence names both sides."""
        if self.unequal:
            yield f"No verdict: the methods differ in {self.unequal}."
            return
        top = max(_mean(each, self.score.lower()) for each in self.scored)
        leaders = [each.cell.method for each in self.scored if _mean(each, self.score.lower()) == top]
        if len(leaders) > 1:
            yield f"{' and '.join(leaders)} tie for the highest {self.score}, {top:.1f}."
        else:
            alone = "an H of" if self.score == "H" else "a T1 of"
            yield f"{leaders[0]} has {f'the highest {self.score},' if len(self.scored) > 1 else alone} {top:.1f}."
        outcomes = defaultdict(list)
        for progress in self.scored:
            if (reference := self.reference(progress)) and (gap := self.gap(progress, reference)):
                method, other = progress.cell.method, reference.cell.method
                if gap.clear:
                    side = "above" if gap.mean > 0 else "below"
                    outcomes[f"Clearly {side} {other}"].append(f"{method} ({gap.mean:+z.1f})")
                elif gap.seeds >= FEWEST_SEEDS:
                    outcomes[f"No clear difference from {other}"].append(method)
                else:
                    outcomes[f"Too few seeds to judge against {other}"].append(method)
        for progress in self.cells:
            if not progress.results:
                outcomes["Not judged, with no score"].append(progress.cell.method)
        for outcome, methods in sorted(outcomes.items()):
            yield f"{outcome}: {'; '.join(methods)}."


def groups_of(manifest: Manifest, cells: Sequence[CellProgress]) -> list[Group]:
    datasets = list(manifest.data)
    # `--methods` may have left out the method that the study names.
    against = manifest.against if any(each.cell.family == manifest.against for each in cells) else ""

    def place(progress: CellProgress) -> tuple[int, float, bool]:
        return datasets.index(progress.cell.dataset), -progress.cell.ratio, progress.cell.recipe.reads_names

    objective = manifest.protocol.get("objective", "h")
    return [Group(list(group), against, objective) for _, group in itertools.groupby(sorted(cells, key=place), place)]


def findings(manifest: Manifest, cells: Sequence[CellProgress]) -> list[tuple[str, str]]:
    found = []
    for group in (each for each in groups_of(manifest, cells) if each.scored):
        sentences = list(group.finding())
        if held_out := manifest.data[group.cells[0].cell.dataset].get("held_out"):
            sentences.append(estimate_sentence(held_out["unseen"]))
        found.append((f"{group.name}:", " ".join(sentences)))
    return found


def estimate_sentence(classes: int) -> str:
    rough = "rough " if classes < ROUGH_BELOW else ""
    return f"The scores are {rough}estimates, from {classes} held-out classes."


def comparisons(manifest: Manifest, cells: Sequence[CellProgress]) -> Iterator[dict[str, Any]]:
    """A row for each ordered pair. One on unequal terms has the reason in place of the figures."""
    for group in groups_of(manifest, cells):
        for first, second in itertools.combinations(group.scored, 2):
            forth: dict[str, Any] = {"clear": False, "unequal": unequal_terms([first, second])}
            back = dict(forth)
            if gap := group.gap(first, second):
                forth |= vars(gap) | {"clear": gap.clear}
                back = forth | {"mean": -gap.mean, "low": -gap.high, "high": -gap.low}
            yield vars(first.cell) | forth | {"against": second.cell.method}
            yield vars(second.cell) | back | {"against": first.cell.method}


def by_seed(progress: CellProgress) -> dict[int, ByClass]:
    return {run.seed or 0: run.by_class for run in progress.results}


def _mean(progress: CellProgress, score: str) -> float:
    """As it is shown, so that figures that look alike rank alike."""
    return round(statistics.fmean(run.scores[score] for run in progress.results), 1)
