"""One recipe, fitted on one split: the way from rows to scores, and to a model."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import Split
from zerodiff_core.errors import Diverged
from zerodiff_core.evaluation.metrics import Accuracy, accuracy
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.stages.classifier import with_names
from zerodiff_core.stages.extraction import Extraction
from zerodiff_core.stages.fitted import Fitted
from zerodiff_core.stages.pipeline import Pipeline
from zerodiff_core.stages.views import embed

BLOCK = 1 << 20  # scores at a time
Scores = Callable[[slice | NDArray[np.int64]], NDArray[np.float32]]  # of some held-out rows


class Fit:
    def __init__(self, data: Dataset, split: Split, recipe: Recipe, runtime: Runtime) -> None:
        runtime.hardware.claim()
        self.data, self.split, self.recipe, self.runtime, self.settings = data, split, recipe, runtime, recipe.build({})
        self.options = [recipe.build(option) for option in recipe.options()]
        self.extraction = Extraction(data, split, self.settings, runtime)
        self.task, self.held_out = self.extraction.task, self.extraction.held_out
        self.pipeline = Pipeline(recipe.code.model, self.task, self.settings, runtime.hardware)
        self.column = np.zeros(len(data.semantics), np.int64)  # of each of the data set's classes in the scores
        self.column[self.task.classes] = np.arange(len(self.task.classes))
        self.labels = self.column[data.labels[split.held_out]]
        self.names = [data.class_names[c] for c in self.task.classes]
        self.seen = len(self.names) - len(split.unseen)
        self.stops_early: bool = getattr(self.settings, "stop_early", False)
        self._views: Tensors = {}
        vectors = self.extraction.inputs.class_vectors
        self.joint = {} if vectors is None else {"joint.vectors": vectors[torch.from_numpy(self.task.classes)]}

    @contextmanager
    def checkpoints(self) -> Iterator[Iterator[Fitted]]:
        """The caller may leave early. Only an interruption or a crash keeps the state that training resumes from."""
        pipeline, over = self.pipeline, False
        with closing(pipeline.fit(self.runtime)) as checkpoints:  # a paused fit holds a lock
            try:
                yield (Fitted(pipeline, checkpoint) for checkpoint in checkpoints)
                over = True
            except Diverged:
                over = True
                raise
            finally:
                if over and pipeline.training:
                    pipeline.training.finish()

    def classifiers(self, fitted: Fitted) -> Iterator[Tensors]:
        """One for each combination of cheap settings."""
        last = None
        for settings in self.options:
            if last is None or replace(last, names=settings.names) != settings:
                last, classifier = settings, fitted.classifier(settings)
                if not all(tensor.isfinite().all() for tensor in classifier.values()):
                    raise Diverged("classifier", fitted.checkpoint.step, "a score")
            yield with_names(classifier, self.joint, settings.names.weight)

    def views(self, fitted: Fitted) -> Tensors:
        """Of the held-out rows. Only a model's own embedding differs between checkpoints."""
        if not self._views or fitted.model.defines("embedding"):
            self._views = embed(fitted.checkpoint.state | self.joint, self.held_out)
        return self._views

    def scorer(self, fitted: Fitted, classifier: Tensors, views: Tensors) -> Scores:
        return lambda rows: fitted.scores(classifier, {view: x[rows] for view, x in views.items()}).cpu().numpy()

    def accuracy(self, scores: Scores) -> Accuracy:
        height = max(256, BLOCK // len(self.names))
        blocks = (scores(slice(start, start + height)) for start in range(0, len(self.labels), height))
        return accuracy(blocks, self.labels, self.seen)
