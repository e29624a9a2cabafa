"""The stages after a generator, which ZeroDiff and every `Model` share, and the chain of stages of a `Model`."""

from collections.abc import Callable, Generator
from functools import lru_cache, partial
from typing import Any

from torch import Tensor

from zerodiff_core.hardware import Hardware
from zerodiff_core.nets.layers import place
from zerodiff_core.runtime import Runtime
from zerodiff_core.stages.classifier import fit_classifier
from zerodiff_core.stages.evidence import Evidence
from zerodiff_core.stages.model import Model, ModelTrainer, Problem
from zerodiff_core.stages.settings import SynthesisSettings
from zerodiff_core.stages.space import apply_semantics, apply_space, fit_semantics, fit_space
from zerodiff_core.stages.training import Training, iterations
from zerodiff_core.stages.views import Spaces, apply_layer
from zerodiff_core.task import Checkpoint, Task
from zerodiff_core.tensors import Tensors, nest, part

Synthesize = Callable[[Tensor, Any], Tensors]  # from class numbers and synthesis settings, to a row for each


def classifiers(
    task: Task, real: Tensors, a: Tensor, synthesize: Synthesize, hardware: Hardware
) -> Callable[[Any], Tensors]:
    """One checkpoint's classifier, for any cheap settings."""

    @lru_cache(maxsize=1)
    def evidence(settings: SynthesisSettings) -> Evidence:
        return Evidence(task, hardware, real, a, lambda classes: synthesize(classes, settings), settings.n_syn)

    return lambda settings: fit_classifier(evidence(settings.synthesis), settings.classifier)


def fit_model(
    kind: type[Model], name: str, task: Task, settings: Any, runtime: Runtime
) -> Generator[Checkpoint, None, None]:
    hardware, own = runtime.hardware, settings.model
    spaces = Spaces(task, settings.space, runtime)
    x, state = spaces.joined()
    semantics = fit_semantics(task.semantics[: task.seen], own.semantics)
    a, state = apply_semantics(semantics, task.semantics), state | nest(a=semantics)
    problem = Problem(x, task.labels, a[: task.seen], a[task.seen :], settings.space.kind == "minmax")
    # A plug-in's module is named by its file's bytes.
    inputs = name, kind.__module__, spaces.keys, task.semantics.cpu().numpy(), own, settings.checkpoints, task.stream
    key = runtime.key(name if kind.__module__.startswith("zerodiff_core.") else "model", *inputs)
    training = Training("model", key, task.stream, lambda: ModelTrainer(kind(problem, own), hardware), runtime)
    for step, weights in training.checkpoints(iterations(own, len(x)), settings.checkpoints):
        with hardware.stream("load"):
            model = kind(problem, own).eval()
        model.keep(weights)
        place(model, hardware)
        real, fitted = {"v": x}, nest(model=weights)
        if layer := model.embedding():
            space = fit_space(apply_layer(layer, x), task.labels, settings.space)
            real["r"], fitted = apply_space(space, apply_layer(layer, x)), fitted | nest(embedding=layer, r=space)
        synthesize = partial(_synthesize, model, a, fitted)
        yield Checkpoint(step, state | fitted, classifiers(task, real, a, synthesize, hardware))


def _synthesize(model: Model, a: Tensor, fitted: Tensors, classes: Tensor, _: SynthesisSettings) -> Tensors:
    v = model.synthesize(a[classes])
    if layer := part(fitted, "embedding"):
        return {"v": v, "r": apply_space(part(fitted, "r"), apply_layer(layer, v))}
    return {"v": v}
