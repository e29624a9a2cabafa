"""Validation on class folds, and confirmation on the test rows. See docs/protocol.md."""

import itertools
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import Split, final_split
from zerodiff_core.errors import Diverged
from zerodiff_core.evaluation.calibration import Sample, fit_temperatures, sample_rows
from zerodiff_core.evaluation.fit import Fit
from zerodiff_core.evaluation.metrics import NO_PENALTY, PENALTIES
from zerodiff_core.evaluation.probes import run_probes
from zerodiff_core.evaluation.selection import Choice, choose
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.stages.views import embed

CONFUSIONS = 10


@dataclass(frozen=True)
class Confirmation:
    scores: dict[str, float]
    by_class: dict[str, list[float]]
    predictor: Predictor
    details: dict[str, Any]  # JSON, for the report


def validate(data: Dataset, folds: Sequence[Split], recipe: Recipe, runtime: Runtime) -> Iterator[Choice]:
    """The choice on the folds so far, after each fold. The caller prunes by not asking for the next."""
    grids, samples, options = [], [], recipe.options()
    for fold in folds:
        with runtime.scope(fold.name):
            grid, sample = zip(*evaluate(Fit(data, fold, recipe, runtime)), strict=True)
        grids.append(np.array(grid))
        samples.append(sample)
        choice = choose(grids, options)
        if len(grids) == len(folds):
            chosen = [sample[choice.checkpoint - 1][options.index(choice.cheap)] for sample in samples]
            choice = replace(choice, temperatures=fit_temperatures(chosen, choice.penalty))
        yield choice


def evaluate(fit: Fit) -> Generator[tuple[list[Any], list[Sample]], None, None]:
    """For each checkpoint, and each cheap option in it: H at each penalty, and some of the scores."""
    rows = sample_rows(fit.labels, fit.task.seen, len(fit.names))
    with fit.checkpoints() as checkpoints:
        for fitted in checkpoints:
            views, h, samples = embed(fitted.checkpoint.state, fit.held_out), [], []
            for classifier in fit.classifiers(fitted):
                scores = fit.scorer(fitted, classifier, views)
                h.append(fit.accuracy(scores).h)
                samples.append(Sample(scores(rows), fit.labels[rows], fit.task.seen))
            fit.runtime.log(fitted.checkpoint.step, {"val_h": float(np.max(h))})
            yield h, samples


def confirm(
    data: Dataset, split: Split, recipe: Recipe, choice: Choice, runtime: Runtime, probes: Sequence[str] = ()
) -> Confirmation:
    """Train on all kept rows and apply `choice`. The other checkpoints serve the oracle scores alone."""
    fit = Fit(data, split, recipe.fixing(choice.cheap), runtime)
    results = []
    try:
        with fit.checkpoints() as checkpoints:
            for fitted in checkpoints:
                [classifier] = fit.classifiers(fitted)
                views = embed(fitted.checkpoint.state, fit.held_out)
                results.append(fit.accuracy(fit.scorer(fitted, classifier, views)))
                if len(results) <= choice.checkpoint:
                    chosen, kept, kept_classifier = results[-1], fitted, classifier
    except Diverged:
        if len(results) < choice.checkpoint:
            raise
    at = np.abs(PENALTIES - choice.penalty).argmin()
    scores = {
        "t1": chosen.t1,
        "u": chosen.u[at],
        "s": chosen.s[at],
        "h": chosen.h[at],
        "ausuc": chosen.ausuc,
        "h_no_penalty": chosen.h[NO_PENALTY],
        "oracle_h": max(result.h[NO_PENALTY] for result in results),
        "oracle_h_penalty": chosen.h.max(),
        "oracle_h_calibrated": max(result.h.max() for result in results),
        "val_h": choice.val_h,
    }
    names = fit.names
    details = {
        "names": [names[c] for c in np.unique(fit.labels)],
        "curve": np.stack([chosen.u, chosen.s])[:, ::2].round(2).tolist(),
        "confusions": [(names[a], names[b], share) for a, b, share in chosen.confusions(PENALTIES[at], CONFUSIONS)],
    } | run_probes(probes, fit, kept)
    if data.whole:  # the classes that were held out for the scores belong in the model
        with runtime.scope("model"):
            model = final_model(data.whole, final_split(data.whole, split.ratio, split.seed), recipe, choice, runtime)
    else:
        model = fit.predictor(kept.checkpoint, kept_classifier, choice)
    figures = {name: float(score) for name, score in scores.items()}
    return Confirmation(figures, chosen.by_class(PENALTIES[at]), model, details)


def final_model(data: Dataset, split: Split, recipe: Recipe, choice: Choice, runtime: Runtime) -> Predictor:
    """Train up to the chosen checkpoint, and score nothing."""
    fit = Fit(data, split, recipe.fixing(choice.cheap), runtime)
    with fit.checkpoints() as checkpoints:
        [last] = deque(itertools.islice(checkpoints, choice.checkpoint), maxlen=1)
    return fit.predictor(last.checkpoint, next(fit.classifiers(last)), choice)
