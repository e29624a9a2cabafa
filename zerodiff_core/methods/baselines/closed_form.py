"""Kernel ridge regression from semantics to class means. It takes no gradient step."""

from collections.abc import Generator
from functools import cache

import torch
from torch import Tensor

from zerodiff_core.methods.baselines.settings import ClosedFormSettings, KernelSettings
from zerodiff_core.runtime import Runtime
from zerodiff_core.stages.classifier import fit_classifier
from zerodiff_core.stages.evidence import Evidence
from zerodiff_core.stages.space import apply_semantics, class_means, fit_semantics
from zerodiff_core.stages.views import Spaces
from zerodiff_core.task import Checkpoint, Task
from zerodiff_core.tensors import Tensors, nest


def predict_means(distances: Tensor, means: Tensor, settings: KernelSettings) -> Tensor:
    """From squared distances of [classes, seen classes]. A seen class's mean is predicted from the others alone."""
    seen, centre = len(means), means.mean(0)
    kernel = (-settings.width * distances / distances[:seen].mean().clamp_min(1e-12)).exp()
    inverse = torch.linalg.inv(kernel[:seen] + settings.ridge * torch.eye(seen).to(kernel))
    weights = inverse @ (means - centre).to(kernel)
    return torch.cat([means - weights / inverse.diagonal()[:, None], kernel[seen:] @ weights + centre]).to(means)


def fit(task: Task, settings: ClosedFormSettings, runtime: Runtime) -> Generator[Checkpoint, None, None]:
    x, state = Spaces(task, settings.space, runtime).joined()
    semantics = fit_semantics(task.semantics[: task.seen], settings.semantics)
    a = apply_semantics(semantics, task.semantics)
    distances, means = torch.cdist(a.double(), a[: task.seen].double()).square(), class_means(x, task.labels)

    @cache
    def evidence(kernel: KernelSettings) -> Evidence:
        predicted = predict_means(distances, means, kernel)
        return Evidence(task, runtime.hardware, {"v": x}, a, lambda classes: {"v": predicted[classes]}, n_syn=1)

    def classifier(chosen: ClosedFormSettings) -> Tensors:
        return fit_classifier(evidence(chosen.kernel), chosen.classifier)

    yield Checkpoint(0, state | nest(a=semantics), classifier)
