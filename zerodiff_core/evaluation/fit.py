"""One recipe, fitted on one split: the way from rows to scores, and to a model."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np
from numpy.typing import NDArray

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import Split
from zerodiff_core.errors import Diverged
from zerodiff_core.evaluation.metrics import Accuracy, accuracy
from zerodiff_core.evaluation.selection import Choice
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.code import bare
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.keys import digest
from zerodiff_core.runtime.tensors import Tensors, nest
from zerodiff_core.stages.extraction import Extraction
from zerodiff_core.stages.fitted import Fitted
from zerodiff_core.stages.pipeline import Pipeline
from zerodiff_core.stages.summary import summarize
from zerodiff_core.stages.task import Checkpoint

BLOCK = 1 << 20  # scores at a time
Scores = Callable[[slice | NDArray[np.int64]], NDArray[np.float32]]  # of some held-out rows


class Fit:
    def __init__(self, data: Dataset, split: Split, recipe: Recipe, runtime: Runtime) -> None:
        runtime.hardware.claim()
        self.data, self.recipe, self.runtime, self.settings = data, recipe, runtime, recipe.build({})
        self.options = [recipe.build(option) for option in recipe.options()]
        self.extraction = Extraction(data, split, self.settings, runtime)
        self.task, self.held_out = self.extraction.task, self.extraction.held_out
        self.pipeline = Pipeline(recipe.code.model, self.task, self.settings, runtime.hardware)
        column = np.zeros(len(data.semantics), np.int64)
        column[self.task.classes] = np.arange(len(self.task.classes))
        self.labels = column[data.labels[split.held_out]]
        self.names = [data.class_names[c] for c in self.task.classes]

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
        for settings in self.options:
            classifier = fitted.classifier(settings)
            if not all(tensor.isfinite().all() for tensor in classifier.values()):
                raise Diverged("classifier", fitted.checkpoint.step, "a score")
            yield classifier

    def scorer(self, fitted: Fitted, classifier: Tensors, views: Tensors) -> Scores:
        """`views` are those of the held-out rows."""
        return lambda rows: fitted.scores(classifier, {view: x[rows] for view, x in views.items()}).cpu().numpy()

    def accuracy(self, scores: Scores) -> Accuracy:
        height = max(256, BLOCK // len(self.names))
        blocks = (scores(slice(start, start + height)) for start in range(0, len(self.labels), height))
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
            plug_in=recipe.source and digest(bare(recipe.source)),
            source=recipe.source,
        )
