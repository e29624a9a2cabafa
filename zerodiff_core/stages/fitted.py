"""A method at one checkpoint: its synthetic rows, and its classifier."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from zerodiff_core.errors import BrokenMethod
from zerodiff_core.runtime.tensors import Tensors, part
from zerodiff_core.stages.classifier import classify, fit_classifier
from zerodiff_core.stages.feature_space import apply_space
from zerodiff_core.stages.model import Scorer
from zerodiff_core.stages.pipeline import Pipeline
from zerodiff_core.stages.synthesis import TrainingSet
from zerodiff_core.stages.task import Checkpoint
from zerodiff_core.stages.views import apply_layer

SAMPLED_ROWS = 512  # that a scorer's unit is measured on
TOP_SCORE = 0.5  # over a row's mean score. It is about a cosine's, so that one range of penalties serves all methods


@dataclass
class Fitted:
    pipeline: Pipeline
    checkpoint: Checkpoint

    def __post_init__(self) -> None:
        *earlier, self.model = self.pipeline.models(self.checkpoint)
        self.semantics = self.model.problem.semantics
        self.sampler = self.model.sampler(earlier, partial(self.pipeline.hardware.stream, self.pipeline.task.stream))
        self._latest: tuple[Any, TrainingSet] | None = None

    def synthesize(self, classes: Tensor, settings: Any) -> Tensors:
        """A row of each view for each of these class numbers."""
        views = self.sampler(classes, settings)
        for view, rows in views.items():
            _check_shape("synthesize", rows, (len(classes), self.checkpoint.real[view].shape[1]), "rows of a, width")
        if layer := part(self.checkpoint.state, "embedding"):
            views["r"] = apply_space(part(self.checkpoint.state, "r"), apply_layer(layer, views["v"]))
        return views

    def training_set(self, settings: Any) -> TrainingSet:
        """Settings that differ only in their classifier share it."""
        key = replace(settings, classifier=None, names=None)
        if not self._latest or self._latest[0] != key:
            pipeline, synthesize = self.pipeline, partial(self.synthesize, settings=settings)
            n_syn = settings.synthesis.n_syn if hasattr(settings, "synthesis") else 1
            real = self.checkpoint.real
            moments = self.checkpoint.state.get(f"classifier.{max(real)}.gaussians.moments")
            self._latest = (
                key,
                TrainingSet(pipeline.task, pipeline.hardware, real, self.semantics, synthesize, n_syn, moments),
            )
        return self._latest[1]

    def classifier(self, settings: Any) -> Tensors:
        """`settings` differ from the pipeline's in cheap ones only."""
        if isinstance(self.model, Scorer):
            return self._scorers_classifier()
        return fit_classifier(self.training_set(settings), settings.classifier)

    def scores(self, classifier: Tensors, views: Tensors) -> Tensor:
        """[rows, classes], with the seen classes first."""
        if needs_code(classifier):
            classifier = classifier | {"bias": classifier["unit"] * self._own_scores(views["v"])}
        return classify(classifier, views)

    @torch.no_grad()
    def _own_scores(self, x: Tensor) -> Tensor:
        assert isinstance(self.model, Scorer)
        with self.pipeline.hardware.stream("score"):
            scores = self.model.score(x, self.semantics)
        _check_shape("score", scores, (len(x), len(self.semantics)), "rows of x, rows of a")
        return scores.to(x.dtype)

    def _scorers_classifier(self) -> Tensors:
        """Its own scores, in the penalty's unit. If they are linear in x, a stored model can give them with no code."""
        x = self.checkpoint.real["v"]
        x = x[:: len(x) // SAMPLED_ROWS + 1]
        scores = self._own_scores(x)
        seen = scores[:, : self.pipeline.task.seen]
        measured = TOP_SCORE / (seen.amax(1) - seen.mean(1)).mean().clamp_min(1e-20)
        unit = self.checkpoint.state.get("classifier.unit", measured)  # a stored model's penalty is in its own
        bias = self._own_scores(torch.zeros_like(x[:1]))[0]
        columns = torch.arange(x.shape[1]).split(SAMPLED_ROWS)
        weight = torch.cat([self._own_scores(one_hot(each, x.shape[1]).to(x)) for each in columns]) - bias
        linear = {"v.weight": unit * weight, "bias": unit * bias}
        is_linear = (classify(linear, {"v": x}) - unit * scores).abs().max() < 1e-4
        return {"unit": unit} | (linear if is_linear else {})


def needs_code(classifier: Tensors) -> bool:
    return "bias" not in classifier


def _check_shape(function: str, result: object, shape: tuple[int, int], meaning: str) -> None:
    found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
    if found != shape:
        raise BrokenMethod(f"`{function}` must return a tensor of [{meaning}], here {shape}, and not {found}")
