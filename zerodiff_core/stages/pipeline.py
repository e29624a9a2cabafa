"""The stages that every method runs: the feature space, r if the method needs it, and each of its models."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.contrastive import apply_head
from zerodiff_core.stages.feature_space import apply_semantics, apply_space, fit_semantics, fit_space
from zerodiff_core.stages.model import Model, Problem, Scorer
from zerodiff_core.stages.model_trainer import ModelTrainer, build, load, solve
from zerodiff_core.stages.task import Checkpoint, Task
from zerodiff_core.stages.training import Trainer, Training, iterations, spaced
from zerodiff_core.stages.views import FeatureSpaces, apply_layer


@dataclass
class Pipeline:
    kind: type[Model]
    task: Task
    settings: Any  # an instance of `kind.schema`
    hardware: Hardware

    def __post_init__(self) -> None:
        self.stages = self.kind.stages(self.settings)
        self.keys: dict[str, object] = {}  # of each view's rows
        self.training: Training | None = None  # the latest

    def fit(self, runtime: Runtime) -> Generator[Checkpoint]:
        """The checkpoints of the last stage, each with the end of the earlier ones."""
        start = self._views(runtime)
        *earlier, last = self.stages
        for kind in earlier:
            [(_, snapshot)] = self.train(kind, start, 1, runtime)
            start.state.update(nest(**{kind.stage: snapshot}))
        for step, snapshot in self.train(last, start, getattr(self.settings, "checkpoints", 1), runtime):
            checkpoint = Checkpoint(step, start.state | nest(**{last.stage: snapshot}), start.real)
            yield self._with_embedding(checkpoint) if last.defines("embedding") else checkpoint

    def train(
        self,
        kind: type[Model],
        start: Checkpoint,
        checkpoints: int,
        runtime: Runtime,
        trainer: Callable[[Model, Hardware], Trainer] = ModelTrainer,
        *trainer_inputs: object,  # what else its snapshots depend on
    ) -> Iterator[tuple[int, Tensors]]:
        """Steps and snapshots. A model learns from real rows alone, so its key leaves the other models out."""
        task, own, problem = self.task, self._own_settings(kind), self._problem(kind, start)
        if not kind.defines("step"):
            with self.hardware.stream(task.stream, kind.stage, "start"):
                return iter([(0, solve(build(kind, problem, own), self.hardware))])
        rows = self.keys[kind.view] if problem.r is None else self.keys
        stops = spaced(iterations(own, len(problem.x)), checkpoints, getattr(self.settings, "stop_early", False))
        inputs = rows, task.semantics.cpu().numpy(), own, stops, task.stream, *trainer_inputs
        key = runtime.key(kind.stage, Pipeline, kind, *inputs)
        self.training = Training(
            kind.stage, key, task.stream, lambda: trainer(build(kind, problem, own), self.hardware), runtime
        )
        return self.training.checkpoints(stops)

    def models(self, checkpoint: Checkpoint) -> list[Model]:
        """Each stage's model, as it stood at the checkpoint."""
        models = []
        for kind in self.stages:
            problem = self._problem(kind, checkpoint)
            if issubclass(kind, Scorer):  # a stored model has no rows, and must score as this one does
                problem = replace(problem, x=torch.zeros_like(problem.x))
            with self.hardware.stream("load"):
                model = build(kind, problem, self._own_settings(kind))
            models.append(load(model, part(checkpoint.state, kind.stage), self.hardware))
        return models

    def _views(self, runtime: Runtime) -> Checkpoint:
        """All that comes before the first model."""
        spaces = FeatureSpaces(self.task, self.settings.space, runtime)
        state: Tensors = {}
        for kind in self.stages:
            fitted = fit_semantics(self.task.semantics[: self.task.seen], self._own_settings(kind).semantics)
            state |= nest(**{f"a.{kind.stage}": fitted})
        if self.kind.joins_views:
            x, joined = spaces.joined()
            self.keys = {"v": spaces.keys}
            return Checkpoint(0, state | joined, {"v": x})
        views = [kind.view for kind in self.stages]
        if "r" in views and "r" not in spaces.rows:
            head, key = spaces.fit_head(self.settings.head)
            state |= nest(head=head)
            spaces.add("r", apply_head(head, spaces.rows["v"]), key)
        self.keys = dict(spaces.keys)
        return Checkpoint(0, state | spaces.state, {view: spaces.rows[view] for view in views})

    def _own_settings(self, kind: type[Model]) -> Any:
        return getattr(self.settings, kind.stage, self.settings)

    def _problem(self, kind: type[Model], checkpoint: Checkpoint) -> Problem:
        task, rows = self.task, checkpoint.real
        a = apply_semantics(part(checkpoint.state, f"a.{kind.stage}"), task.semantics)
        r: Tensor | None = None if kind is self.stages[0] else rows[self.stages[0].view]
        bounded = self.settings.space.kind == "minmax"
        return Problem(rows[kind.view], task.labels, a[: task.seen], a[task.seen :], bounded, r)

    def _with_embedding(self, checkpoint: Checkpoint) -> Checkpoint:
        """The model's embedding of the rows becomes their view r, in a feature space of its own."""
        layer = self.models(checkpoint)[-1].embedding()
        if not layer:
            return checkpoint
        embedded = apply_layer(layer, checkpoint.real["v"])
        space = fit_space(embedded, self.task.labels, self.settings.space)
        state = checkpoint.state | nest(embedding=layer, r=space)
        return Checkpoint(checkpoint.step, state, checkpoint.real | {"r": apply_space(space, embedded)})
