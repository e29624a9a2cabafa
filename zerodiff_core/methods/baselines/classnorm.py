"""Class normalisation (CN-ZSL): no generator, but a net from semantics to prototypes, normalised across classes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, relu

from zerodiff_core.nets.layers import QUIET, Linear, Shortcut
from zerodiff_core.runtime.tensors import Tensors
from zerodiff_core.schema import setting
from zerodiff_core.stages.feature_space import class_means
from zerodiff_core.stages.model import Model, Problem
from zerodiff_core.stages.settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class Settings(ModelSettings):
    hidden: int = setting("Hidden units", 1, default=96)
    scale: float = setting("Factor from cosines to logits", default=5)


SETTINGS = {"model.lr": 1e-3, "synthesis.n_syn": 1}
SPACE = {"model.scale": {"low": 1.5, "high": 15, "log": True}, "model.lr": {"low": 0.0003, "high": 0.003, "log": True}}


def class_norm(h: Tensor, seen: int) -> Tensor:
    """By the first `seen` rows. The authors' code divides by the variance, and not by its root."""
    variance, mean = torch.var_mean(h[:seen], dim=0)
    return (h - mean) / (variance + 1e-5)


class ClassNorm(Model):
    kept = ("layers", "shortcut")
    beta1 = 0.9
    graphed = True

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        hidden = settings.hidden
        last = Linear(hidden, self.width, std=QUIET if settings.shortcut else (hidden * self.width) ** -0.5)
        self.layers = nn.ModuleList([Linear(self.a_width, hidden), Linear(hidden, hidden), last])
        self.shortcut = Shortcut(self.a_width, self.width, settings.shortcut)
        self.length = class_means(problem.x, problem.labels).norm(dim=1).mean()

    def prototypes(self, others: Tensor) -> Tensor:
        """Of the seen classes, and then of `others`."""
        (first, second, last), seen = self.layers, len(self.problem.a)
        a = normalize(torch.cat([self.problem.a, others])) * self.a_width**0.5
        output = self.shortcut(last(class_norm(relu(class_norm(second(relu(first(a))), seen)), seen)), a)
        return normalize(relu(output) if self.problem.bounded else output)

    def step(self) -> Tensors:
        x, labels, a = self.batch()
        loss = cross_entropy(self.settings.scale * normalize(x) @ self.prototypes(a[:0]).T, labels)
        self.descend(loss, *self.kept)
        return {"class": loss}

    def synthesize(self, a: Tensor) -> Tensor:
        return self.length * self.prototypes(a)[len(self.problem.a) :]


# The published values.
PRESETS = {
    "paper": {
        "settings": {
            "model.hidden": 1024,
            "model.scale": 25,
            "model.batch": 256,
            "model.lr": 0.0005,
            "model.weight_decay": 0.0001,
            "model.length": 50,
            "synthesis.n_syn": 1,
            "classifier.kind": "cosine",
            "classifier.smoothing": 1,
        },
        "space": {},
    }
}
