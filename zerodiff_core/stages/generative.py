"""The chain of stages of a `Model`: a baseline, or a plug-in."""

from collections.abc import Generator
from typing import Any

from torch import Tensor

from zerodiff_core.nets.layers import place
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import Tensors, nest, part
from zerodiff_core.stages.feature_space import apply_semantics, apply_space, fit_semantics, fit_space
from zerodiff_core.stages.model import Model, ModelTrainer, Problem
from zerodiff_core.stages.settings import SynthesisSettings
from zerodiff_core.stages.synthesis import EvidenceFor, by_synthesis
from zerodiff_core.stages.task import Checkpoint, Task
from zerodiff_core.stages.training import Training, iterations
from zerodiff_core.stages.views import FeatureSpaces, apply_layer


class ModelChain:
    def __init__(self, kind: type[Model], name: str) -> None:
        self.kind, self.name = kind, name

    def fit(self, task: Task, settings: Any, runtime: Runtime) -> Generator[Checkpoint, None, None]:
        kind, name, hardware, own = self.kind, self.name, runtime.hardware, settings.model
        spaces = FeatureSpaces(task, settings.space, runtime)
        x, state = spaces.joined()
        state |= nest(a=fit_semantics(task.semantics[: task.seen], own.semantics))
        problem = _problem(x, state, task, settings)
        # A plug-in's module is named by its file's bytes.
        code, semantics = kind.__module__, task.semantics.cpu().numpy()
        inputs = name, code, spaces.keys, semantics, own, settings.checkpoints, task.stream
        key = runtime.key(name if code.startswith("zerodiff_core.") else "model", *inputs)
        training = Training("model", key, task.stream, lambda: ModelTrainer(kind(problem, own), hardware), runtime)
        for step, weights in training.checkpoints(iterations(own, len(x)), settings.checkpoints):
            real, fitted = {"v": x}, nest(model=weights)
            if kind.embedding is not Model.embedding and (
                layer := self._load(problem, own, weights, hardware).embedding()
            ):
                space = fit_space(apply_layer(layer, x), task.labels, settings.space)
                real["r"], fitted = apply_space(space, apply_layer(layer, x)), fitted | nest(embedding=layer, r=space)
            yield Checkpoint(step, state | fitted, real)

    def evidence(self, checkpoint: Checkpoint, task: Task, settings: Any, hardware: Hardware) -> EvidenceFor:
        state = checkpoint.state
        model = self._load(
            _problem(checkpoint.real["v"], state, task, settings), settings.model, part(state, "model"), hardware
        )
        a, layer, space = apply_semantics(part(state, "a"), task.semantics), part(state, "embedding"), part(state, "r")

        def synthesize(classes: Tensor, _: SynthesisSettings) -> Tensors:
            v = model.synthesize(a[classes])
            return {"v": v, "r": apply_space(space, apply_layer(layer, v))} if layer else {"v": v}

        return by_synthesis(task, checkpoint.real, a, synthesize, hardware)

    def _load(self, problem: Problem, settings: Any, weights: Tensors, hardware: Hardware) -> Model:
        with hardware.stream("load"):
            model = self.kind(problem, settings).eval()
        model.keep(weights)
        place(model, hardware)
        return model


def _problem(x: Tensor, state: Tensors, task: Task, settings: Any) -> Problem:
    a = apply_semantics(part(state, "a"), task.semantics)
    return Problem(x, task.labels, a[: task.seen], a[task.seen :], settings.space.kind == "minmax")
