"""One recipe, fitted on one split: the way from rows to scores, and to a model."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing

import numpy as np
from numpy.typing import NDArray

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import Split
from zerodiff_core.errors import Diverged
from zerodiff_core.evaluation.metrics import Accuracy, accuracy
from zerodiff_core.evaluation.selection import Choice
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors, nest
from zerodiff_core.stages.classifier import classify, fit_classifier
from zerodiff_core.stages.extraction import Extraction
from zerodiff_core.stages.summary import summarize
from zerodiff_core.stages.synthesis import EvidenceFor
from zerodiff_core.stages.task import Checkpoint

BLOCK = 1 << 20  # scores at a time


class Fit:
    def __init__(self, data: Dataset, split: Split, recipe: Recipe, runtime: Runtime) -> None:
        runtime.hardware.claim()
        self.data, self.recipe, self.runtime, self.settings = data, recipe, runtime, recipe.build({})
        self.options = [recipe.build(option) for option in recipe.options()]
        self.extraction = Extraction(data, split, self.settings, runtime)
        self.task, self.held_out = self.extraction.task, self.extraction.held_out
        column = np.zeros(len(data.semantics), np.int64)
        column[self.task.classes] = np.arange(len(self.task.classes))
        self.labels = column[data.labels[split.held_out]]
        self.names = [data.class_names[c] for c in self.task.classes]

    def checkpoints(self) -> AbstractContextManager[Iterator[Checkpoint]]:
        return closing(self.recipe.code.chain.fit(self.task, self.settings, self.runtime))  # a paused fit holds a lock

    def evidence(self, checkpoint: Checkpoint) -> EvidenceFor:
        return self.recipe.code.chain.evidence(checkpoint, self.task, self.settings, self.runtime.hardware)

    def classifiers(self, checkpoint: Checkpoint) -> Iterator[Tensors]:
        """One for each combination of cheap settings."""
        evidence = self.evidence(checkpoint)
        for settings in self.options:
            classifier = fit_classifier(evidence(settings), settings.classifier)
            if not all(tensor.isfinite().all() for tensor in classifier.values()):
                raise Diverged("classifier", checkpoint.step, "a score")
            yield classifier

    def accuracy(self, classifier: Tensors, views: Tensors) -> Accuracy:
        """`views` are those of the held-out rows."""
        height = max(256, BLOCK // len(self.names))
        blocks = (scores_of(classifier, views, slice(i, i + height)) for i in range(0, len(self.labels), height))
        return accuracy(blocks, self.labels, self.task.seen)

    def predictor(self, checkpoint: Checkpoint, classifier: Tensors, choice: Choice) -> Predictor:
        task, recipe = self.task, self.recipe
        extractor, weights = self.extraction.stored()
        with self.runtime.hardware.stream(task.stream, "summary"):
            summary = summarize(checkpoint.real, task.labels)
        state = checkpoint.state | nest(classifier=classifier, extractor=weights, summary=summary)
        return Predictor(
            method=recipe.method,
            settings=recipe.settings,
            checkpoint=choice.checkpoint,
            penalty=choice.penalty,
            class_names=self.names,
            seen=task.seen,
            inputs=self.extraction.widths,
            state={name: tensor.detach().cpu() for name, tensor in (state | {"semantics": task.semantics}).items()},
            temperatures=choice.temperatures,
            columns=list(self.data.columns),
            attributes=self.data.attributes,
            extractor=extractor,
            ratio=task.ratio,
            plug_in=recipe.source and digest(recipe.source),
        )


def scores_of(classifier: Tensors, views: Tensors, rows: slice | NDArray[np.int64]) -> NDArray[np.float32]:
    return classify(classifier, {view: x[rows] for view, x in views.items()}).cpu().numpy()
