"""One model with no search: what `zerodiff train` and the estimator do."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import ROUGH_BELOW, Split, check_estimable, class_folds, cut, final_split
from zerodiff_core.errors import InputError
from zerodiff_core.evaluation.protocol import confirm, final_model, validate
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.context import Runtime

INNER_FOLDS = 2


def train_one(
    data: Dataset, recipe: Recipe, runtime: Runtime, ratio: float, seed: int, count: int, say: Callable[[str], None]
) -> tuple[Predictor, dict[str, Any]]:
    """Choose the checkpoint, cheap settings and penalty on `count` folds of the kept rows, then fit on all of them."""
    folds = class_folds(data, ratio, count, seed)
    for done, choice in enumerate(validate(data, folds, recipe, runtime), start=1):
        say(f"Validation H after {done} of {count} folds: {choice.val_h:.1f}")
    split = final_split(data, ratio, seed)
    if len(data.test_unseen):
        result = confirm(data, split, recipe, choice, runtime)
        return result.predictor, result.scores
    try:
        found: dict[str, Any] = {"estimate": estimate(data, folds, recipe, runtime, say)}
    except InputError as error:
        found = {"estimate": None, "no_estimate": str(error)}
    return final_model(data, split, recipe, choice, runtime), {"val_h": choice.val_h} | found


def estimate(
    data: Dataset, folds: Sequence[Split], recipe: Recipe, runtime: Runtime, say: Callable[[str], None]
) -> dict[str, Any]:
    """Each fold in turn is a test set, scored with what inner folds of its training rows chose."""
    check_estimable(data)
    results = []
    for fold in folds:
        rest = cut(data, fold.train, fold.held_out)
        inner = [replace(each, ratio=fold.ratio) for each in class_folds(rest, 1, INNER_FOLDS, fold.seed)]
        *_, choice = validate(rest, inner, recipe, runtime)
        results.append(confirm(rest, fold, recipe, choice, runtime).scores)
        say(f"Held-out classes, group {len(results)} of {len(folds)}: H {results[-1]['h']:.1f}")
    sizes = [len(fold.unseen) for fold in folds]
    chance = dict.fromkeys(("u", "s", "h"), 100 / len(data.seen)) | {"t1": statistics.fmean(100 / n for n in sizes)}
    found: dict[str, Any] = {"held_out_classes": sizes, "rough": min(sizes) < ROUGH_BELOW}
    for name in ("t1", "u", "s", "h"):
        values = [each[name] for each in results]
        found[name] = {
            "mean": statistics.fmean(values),
            "low": min(values),
            "high": max(values),
            "chance": chance[name],
        }
    return found
