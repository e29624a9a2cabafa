"""`--method auto`: several methods on the same folds, of which those that clearly trail are dropped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import Split
from zerodiff_core.errors import Diverged
from zerodiff_core.evaluation.protocol import validate
from zerodiff_core.evaluation.selection import Choice
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.context import Runtime

MARGIN = 2  # points, beyond two standard errors, by which a method has to trail
FAR_BEHIND = 15  # points, which one fold is enough to tell where it has many classes
MANY_CLASSES = 10


@dataclass(frozen=True)
class Entrant:
    recipe: Recipe
    choice: Choice

    @property
    def standing(self) -> dict[str, Any]:
        h, t1 = self.choice.by_fold, self.choice.t1_by_fold
        return {"method": self.recipe.method, "h": fmean(h), "t1": fmean(t1), "folds": len(h)}


def race(
    data: Dataset, folds: Sequence[Split], recipes: Sequence[Recipe], runtime: Runtime, say: Callable[[str], None]
) -> list[Entrant]:
    """Each method at the best of its starts, the winner first. Ties go to the earlier recipe."""
    starts = [recipe.fixing(start) for recipe in recipes for start in recipe.starts()]
    running = {index: validate(data, folds, recipe, runtime) for index, recipe in enumerate(starts)}
    choices: dict[int, Choice] = {}
    for done, fold in enumerate(folds, start=1):
        for index in list(running):
            try:
                choices[index] = next(running[index])
            except Diverged as error:
                if len(running) == 1:
                    raise
                say(f"{starts[index].method} is dropped: {error}")
                del running[index]
                choices.pop(index, None)
        leader = max(running, key=lambda index: _merits(choices[index]).mean())
        named = f" ({starts[leader].method})" if len(recipes) > 1 else ""
        say(f"Validation H after {done} of {len(folds)} folds: {choices[leader].val_h:.1f}{named}")
        for index in list(running):
            if _trails(_merits(choices[leader]) - _merits(choices[index]), len(fold.unseen)):
                del running[index]
    best: dict[str, Entrant] = {}
    for index in sorted(choices, key=lambda index: (-len(choices[index].by_fold), -_merits(choices[index]).mean())):
        best.setdefault(starts[index].method, Entrant(starts[index], choices[index]))
    return list(best.values())


def _merits(choice: Choice) -> np.ndarray:
    """For each fold, the mean of H and T1. With few classes H alone swings with the penalty, and picks by luck."""
    return np.add(choice.by_fold, choice.t1_by_fold) / 2


def _trails(gaps: np.ndarray, classes: int) -> bool:
    if len(gaps) == 1:
        return bool(classes >= MANY_CLASSES and gaps[0] > FAR_BEHIND)
    return bool(gaps.mean() > MARGIN + 2 * gaps.std(ddof=1) / len(gaps) ** 0.5)
