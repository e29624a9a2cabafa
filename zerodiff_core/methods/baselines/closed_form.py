"""Kernel ridge regression from semantics to class means. It takes no gradient step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from zerodiff_core.schema import setting
from zerodiff_core.stages.feature_space import class_means
from zerodiff_core.stages.model import Model, Sampler, Stream
from zerodiff_core.stages.settings import ClassifierSettings, SemanticsSettings, SharedSettings


@dataclass(frozen=True)
class KernelSettings:
    width: float = setting("Sharpness of the Gaussian kernel, over the mean squared distance", 1e-6, default=0.25)
    ridge: float = setting("Added to the kernel's diagonal", 1e-6, default=0.03)


@dataclass(frozen=True)
class Settings(SharedSettings):
    classifier: ClassifierSettings = setting("")
    semantics: SemanticsSettings = setting("")
    kernel: KernelSettings = setting("")


SETTINGS = {"semantics.kind": "centred", "semantics.power": 1, "semantics.flatten": 0}
SPACE = {
    "semantics.flatten": {"low": 0, "high": 0.5},
    "semantics.power": [0.5, 1],
    "kernel.width": [0.03, 0.1, 0.3, 1],
    "kernel.ridge": [0.001, 0.01, 0.1, 1],
    "classifier.smoothing": [0, 0.25, 0.5, 0.75, 1],
}
PRESETS = {"paper": {"settings": {"classifier.kind": "cosine"}}}


def predict_means(distances: Tensor, means: Tensor, settings: KernelSettings) -> Tensor:
    """From squared distances of [classes, seen classes]. A seen class's mean is predicted from the others alone."""
    seen, centre = len(means), means.mean(0)
    kernel = (-settings.width * distances / distances[:seen].mean().clamp_min(1e-12)).exp()
    inverse = torch.linalg.inv(kernel[:seen] + settings.ridge * torch.eye(seen).to(kernel))
    weights = inverse @ (means - centre).to(kernel)
    return torch.cat([means - weights / inverse.diagonal()[:, None], kernel[seen:] @ weights + centre]).to(means)


class ClosedForm(Model):
    def sampler(self, earlier: Sequence[Model], stream: Stream) -> Sampler:
        problem = self.problem
        distances = torch.cdist(problem.semantics.double(), problem.a.double()).square()
        means = class_means(problem.x, problem.labels)
        predicted = lru_cache(maxsize=1)(lambda kernel: predict_means(distances, means, kernel))
        return lambda classes, settings: {"v": predicted(settings.kernel)[classes]}
