"""An estimate of accuracy for data with no test rows, from classes that are held out in turn."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from scipy.special import stdtrit

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import ROUGH_BELOW, Split, check_estimable, class_folds, cut, trained_classes
from zerodiff_core.evaluation.protocol import Confirmation, confirm
from zerodiff_core.evaluation.race import race
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.context import Runtime

INNER_FOLDS = 2
COVERAGE = 0.9


def estimate(
    data: Dataset, folds: Sequence[Split], recipes: Sequence[Recipe], runtime: Runtime, say: Callable[[str], None]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each fold in turn is a test set, scored with the method and settings that inner folds of its training rows chose.

    Gives the estimate, and how each class did while it was a seen one.
    """
    check_estimable(data)
    results = []
    for fold in folds:
        rest = cut(data, fold.train, fold.held_out)
        inner = [replace(each, ratio=fold.ratio) for each in class_folds(rest, 1, INNER_FOLDS, fold.seed)]
        winner, *_ = race(rest, inner, recipes, runtime, lambda _: None)
        results.append(confirm(rest, fold, winner.recipe, winner.choice, runtime))
        say(f"Held-out classes, group {len(results)} of {len(folds)}: H {results[-1].scores['h']:.1f}")
    sizes = [len(fold.unseen) for fold in folds]
    chance = dict.fromkeys(("u", "s", "h"), 100 / len(trained_classes(data)))
    chance["t1"] = statistics.fmean(100 / size for size in sizes)
    found: dict[str, Any] = {"held_out_classes": sizes, "rough": min(sizes) < ROUGH_BELOW}
    for name in ("t1", "u", "s", "h"):
        found[name] = _range([each.scores[name] for each in results]) | {"chance": chance[name]}
    return found, _seen_classes(results)


def _range(values: Sequence[float]) -> dict[str, float]:
    """Where one more group of classes would score: Student's prediction interval. One group says nothing of that."""
    mean, count = statistics.fmean(values), len(values)
    margin = 100.0
    if count > 1:
        margin = float(stdtrit(count - 1, (1 + COVERAGE) / 2)) * statistics.stdev(values) * (1 + 1 / count) ** 0.5
    return {"mean": mean, "low": max(0, mean - margin), "high": min(100, mean + margin)}


def _seen_classes(results: Sequence[Confirmation]) -> dict[str, Any]:
    shares = defaultdict(list)
    confusions: dict[tuple[str, str], float] = {}
    for result in results:
        seen = dict(zip(result.details["names"], result.by_class["seen"], strict=False))
        for name, share in seen.items():
            shares[name].append(share)
        confusions |= {(name, other): share for name, other, share in result.details["confusions"] if name in seen}
    worst = sorted(confusions, key=confusions.__getitem__, reverse=True)[:10]
    return {
        "classes": [{"name": name, "seen": True, "accuracy": statistics.fmean(each)} for name, each in shares.items()],
        "confusions": [(*pair, confusions[pair]) for pair in worst],
    }
