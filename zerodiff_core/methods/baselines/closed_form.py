"""Kernel ridge regression from semantics to class means. It takes no gradient step."""

from collections.abc import Generator
from functools import lru_cache

import torch
from torch import Tensor

from zerodiff_core.methods.baselines.settings import ClosedFormSettings, KernelSettings
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.runtime.tensors import nest, part
from zerodiff_core.stages.feature_space import apply_semantics, class_means, fit_semantics
from zerodiff_core.stages.synthesis import Evidence, EvidenceFor
from zerodiff_core.stages.task import Checkpoint, Task
from zerodiff_core.stages.views import FeatureSpaces


def predict_means(distances: Tensor, means: Tensor, settings: KernelSettings) -> Tensor:
    """From squared distances of [classes, seen classes]. A seen class's mean is predicted from the others alone."""
    seen, centre = len(means), means.mean(0)
    kernel = (-settings.width * distances / distances[:seen].mean().clamp_min(1e-12)).exp()
    inverse = torch.linalg.inv(kernel[:seen] + settings.ridge * torch.eye(seen).to(kernel))
    weights = inverse @ (means - centre).to(kernel)
    return torch.cat([means - weights / inverse.diagonal()[:, None], kernel[seen:] @ weights + centre]).to(means)


def fit(task: Task, settings: ClosedFormSettings, runtime: Runtime) -> Generator[Checkpoint, None, None]:
    x, state = FeatureSpaces(task, settings.space, runtime).joined()
    yield Checkpoint(0, state | nest(a=fit_semantics(task.semantics[: task.seen], settings.semantics)), {"v": x})


def evidence(checkpoint: Checkpoint, task: Task, _: ClosedFormSettings, hardware: Hardware) -> EvidenceFor:
    a, real = apply_semantics(part(checkpoint.state, "a"), task.semantics), checkpoint.real
    distances, means = torch.cdist(a.double(), a[: task.seen].double()).square(), class_means(real["v"], task.labels)

    @lru_cache(maxsize=1)
    def with_kernel(kernel: KernelSettings) -> Evidence:
        predicted = predict_means(distances, means, kernel)
        return Evidence(task, hardware, real, a, lambda classes: {"v": predicted[classes]}, n_syn=1)

    return lambda settings: with_kernel(settings.kernel)
