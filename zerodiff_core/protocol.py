"""Validation on class folds, and confirmation on the test rows. See docs/protocol.md."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from zerodiff_core.choice import Choice, choose
from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import Split
from zerodiff_core.errors import Diverged
from zerodiff_core.metrics import NO_PENALTY, PENALTIES, Accuracy, accuracy
from zerodiff_core.predictor import Predictor
from zerodiff_core.recipe import Recipe
from zerodiff_core.runtime import Runtime
from zerodiff_core.stages.classifier import classify
from zerodiff_core.stages.views import embed
from zerodiff_core.task import Task, samples_of
from zerodiff_core.tensors import Tensors, nest

VERSION = 1  # raise it when the kept rows, the folds, the choice or a score would change


@dataclass(frozen=True)
class Confirmation:
    scores: dict[str, float]
    by_class: dict[str, list[float]]
    accuracy: Accuracy
    predictor: Predictor


def validate(data: Dataset, folds: Sequence[Split], recipe: Recipe, runtime: Runtime) -> Iterator[Choice]:
    """The choice on the folds so far, after each fold. The caller prunes by not asking for the next."""
    grids = []
    for fold in folds:
        grid = []
        with runtime.scope(fold.name):
            for step, results in evaluate(data, fold, Task.of(data, fold, runtime.hardware.device), recipe, runtime):
                grid.append([result.h for result, _ in results])
                runtime.log(step, {"val_h": float(np.max(grid[-1]))})
        grids.append(np.array(grid))
        yield choose(grids, recipe.options())


def confirm(data: Dataset, split: Split, recipe: Recipe, choice: Choice, runtime: Runtime) -> Confirmation:
    """Train on all kept rows and apply `choice`. The other checkpoints serve the oracle scores alone."""
    recipe = recipe.fixing(choice.cheap)
    task = Task.of(data, split, runtime.hardware.device)
    results = []
    try:
        for number, (_, [(result, state)]) in enumerate(evaluate(data, split, task, recipe, runtime), start=1):
            results.append(result)
            if number <= choice.checkpoint:
                chosen, kept = result, state | {"semantics": task.semantics}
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
        "oracle_h": max(result.h[NO_PENALTY] for result in results),
        "oracle_h_penalty": chosen.h.max(),
        "oracle_h_calibrated": max(result.h.max() for result in results),
        "val_h": choice.val_h,
    }
    names = [data.class_names[c] for c in task.classes]
    inputs = {name: x.shape[1] for name, x in task.samples.items()}
    model = Predictor(recipe.method, recipe.settings, choice.checkpoint, choice.penalty, names, task.seen, inputs, kept)
    return Confirmation(
        {name: float(score) for name, score in scores.items()}, chosen.by_class(PENALTIES[at]), chosen, model
    )


def evaluate(
    data: Dataset, split: Split, task: Task, recipe: Recipe, runtime: Runtime
) -> Generator[tuple[int, list[tuple[Accuracy, Tensors]]], None, None]:
    """For each checkpoint: its step, and each cheap option's accuracy on the held-out rows and fitted state."""
    runtime.hardware.claim()
    samples = samples_of(data, split.held_out, runtime.hardware.device)
    column = np.zeros(len(data.semantics), np.int64)
    column[task.classes] = np.arange(len(task.classes))
    options = [recipe.build(option) for option in recipe.options()]
    with closing(
        recipe.code.fit(task, recipe.build({}), runtime)
    ) as checkpoints:  # a paused fit holds its stage's lock
        for checkpoint in checkpoints:
            views = embed(checkpoint.state, samples)
            results = []
            for settings in options:
                classifier = checkpoint.classifier(settings)
                scores = classify(classifier, views).cpu().numpy()
                if not np.isfinite(scores).all():
                    raise Diverged("classifier", checkpoint.step, "a score")
                result = accuracy(scores, column[data.labels[split.held_out]], task.seen)
                results.append((result, checkpoint.state | nest(classifier=classifier)))
            yield checkpoint.step, results
