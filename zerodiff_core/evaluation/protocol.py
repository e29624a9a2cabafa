"""Validation on class folds, and confirmation on the test rows. See docs/protocol.md."""

import itertools
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import Split, final_split
from zerodiff_core.encoders.backbone import backbone_hash
from zerodiff_core.errors import Diverged
from zerodiff_core.evaluation.adapted import adapted_accuracy, choose_trust, trust_grid
from zerodiff_core.evaluation.assembly import assemble, held_out_rows
from zerodiff_core.evaluation.calibration import Sample, fit_temperatures, sample_rows
from zerodiff_core.evaluation.fit import Fit
from zerodiff_core.evaluation.metrics import NO_PENALTY, Array
from zerodiff_core.evaluation.probes import run_probes
from zerodiff_core.evaluation.scatter import relative_scatter
from zerodiff_core.evaluation.selection import Choice, Objective, choose, graded, has_stalled
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.context import Runtime


@dataclass(frozen=True)
class Confirmation:
    scores: dict[str, float]
    by_class: dict[str, list[float]]
    predictor: Predictor
    details: dict[str, Any]  # JSON, for the report
    of_classes: dict[str, Any]  # see `Accuracy.of_classes`


def validate(
    data: Dataset, folds: Sequence[Split], recipe: Recipe, runtime: Runtime, objective: Objective = "h"
) -> Iterator[Choice]:
    """The choice on the folds so far, after each fold. The caller prunes by not asking for the next."""
    grids: list[Array] = []
    samples, options = [], recipe.options()
    for fold in folds:
        with runtime.scope(fold.name):
            grid, sample = zip(*evaluate(Fit(data, fold, recipe, runtime), grids, objective), strict=True)
        grids.append(np.array(grid))
        samples.append(sample)
        choice = choose(grids, options)
        chosen = [sample[: choice.checkpoint][-1][options.index(choice.cheap)] for sample in samples]
        choice = replace(choice, t1_by_fold=[each.t1 for each in chosen])
        if len(grids) == len(folds):
            choice = replace(choice, temperatures=fit_temperatures(chosen, choice.penalty))
        yield choice


def evaluate(
    fit: Fit, earlier: Sequence[Array] = (), objective: Objective = "h"
) -> Generator[tuple[list[Array], list[Sample]]]:
    """For each checkpoint, and each cheap option in it: its grades, and some of the scores.

    Training may stop once this fold and the `earlier` ones, taken together, have stopped gaining.
    """
    rows, grid = sample_rows(fit.labels, fit.seen, len(fit.names)), []
    with fit.checkpoints() as checkpoints:
        for fitted in checkpoints:
            views, results, samples = fit.views(fitted), [], []
            for classifier in fit.classifiers(fitted):
                scores = fit.scorer(fitted, classifier, views)
                results.append(fit.accuracy(scores))
                samples.append(Sample(scores(rows), fit.labels[rows], fit.seen, results[-1].t1))
            fit.runtime.log(fitted.checkpoint.step, {"val_h": max(float(each.h.max()) for each in results)})
            grid.append([graded(each, objective) for each in results])
            yield grid[-1], samples
            if fit.stops_early and has_stalled(np.array(grid), earlier):
                return


def with_trust(data: Dataset, folds: Sequence[Split], recipe: Recipe, choice: Choice, runtime: Runtime) -> Choice:
    """The choice, with the weights of examples and of a pool that do best on the folds' held-out rows."""

    def grid(fold: Split) -> torch.Tensor:
        fit = Fit(data, fold, recipe.fixing(choice.cheap), runtime)
        model = _model_at(fit, choice)
        return torch.tensor(trust_grid(model, held_out_rows(data, fold, fit.extraction.inputs, model)))

    inputs = data.hashes, recipe, choice, [(fold.train, fold.held_out, fold.seed) for fold in folds]
    key = runtime.key("trust", with_trust, recipe.code.model, list(map(backbone_hash, recipe.backbones)), *inputs)
    with runtime.scope("trust"):
        grids = runtime.once(key, lambda: {"h": torch.stack([grid(fold) for fold in folds])})["h"]
    return replace(choice, trust=choose_trust(grids.tolist()))


def confirm(
    data: Dataset,
    split: Split,
    recipe: Recipe,
    choice: Choice,
    runtime: Runtime,
    probes: Sequence[str] = (),
    adapt: bool = False,
) -> Confirmation:
    """Train on all kept rows and apply `choice`. Any other checkpoints serve the oracle scores alone."""
    fit = Fit(data, split, recipe.fixing(choice.cheap), runtime)
    curves = []
    try:
        with fit.checkpoints() as checkpoints:
            for fitted in itertools.islice(checkpoints, choice.checkpoint if fit.stops_early else None):
                [classifier] = fit.classifiers(fitted)
                curves.append(fit.accuracy(fit.scorer(fitted, classifier, fit.views(fitted))))
                if len(curves) <= choice.checkpoint:
                    curve, kept, kept_classifier = curves[-1], fitted, classifier
    except Diverged:
        if len(curves) < choice.checkpoint:
            raise
    model = assemble(fit, kept.checkpoint, kept_classifier, choice)
    rows = held_out_rows(data, split, fit.extraction.inputs, model)
    result = rows.accuracy(model)
    scores = result.scores() | {
        "ausuc": curve.ausuc,
        "h_no_penalty": curve.h[NO_PENALTY],
        "oracle_h": max(each.h[NO_PENALTY] for each in curves),
        "oracle_h_penalty": max(curve.h.max(), result.h.max()),
        "oracle_h_calibrated": max(each.h.max() for each in (*curves, result)),
        "val_h": choice.val_h,
    }
    scores |= relative_scatter(fit, kept)
    if adapt:
        adapted = adapted_accuracy(model, rows)
        scores |= {f"{name}_adapted": adapted.scores()[name] for name in ("t1", "h")}
    of_classes = result.of_classes(fit.names)
    details = {
        "names": [each["name"] for each in of_classes["classes"]],
        "confusions": of_classes["confusions"],
        "curve": np.stack([curve.u, curve.s])[:, ::2].round(2).tolist(),
    } | run_probes(probes, fit, kept, model)
    if data.whole:  # the classes that were held out for the scores belong in the model
        with runtime.scope("model"):
            model = final_model(data.whole, final_split(data.whole, split.ratio, split.seed), recipe, choice, runtime)
    by_class = result.by_class() | {"t1": result.t1_by_class()}
    return Confirmation({name: float(score) for name, score in scores.items()}, by_class, model, details, of_classes)


def final_model(data: Dataset, split: Split, recipe: Recipe, choice: Choice, runtime: Runtime) -> Predictor:
    """Train up to the chosen checkpoint, and score nothing."""
    return _model_at(Fit(data, split, recipe.fixing(choice.cheap), runtime), choice)


def _model_at(fit: Fit, choice: Choice) -> Predictor:
    with fit.checkpoints() as checkpoints:
        [last] = deque(itertools.islice(checkpoints, choice.checkpoint), maxlen=1)
    return assemble(fit, last.checkpoint, next(fit.classifiers(last)), choice)
